/** The extension for Pi. */
export default function (pi) {
  let session, sender
  const on = (name, handler) => pi.on(name, quietly(handler))

  on("session_start", (_, { cwd, ui, sessionManager: manager }) => {
    session = undefined
    // `pi --no-session` asks that nothing be kept.
    if (!manager.getSessionFile()) return
    const last = manager.getBranch().findLast((entry) => entry.message?.role === "assistant")
    const source = sourceOf(last?.timestamp, manager.getHeader().timestamp)
    const fields = { session_id: manager.getSessionId(), transcript_path: manager.getSessionFile() }
    session = new Session({ ...fields, cwd }, source, (message) => ui.notify(message, "info"))
  })
  on("input", async ({ text, source, streamingBehavior }, { mode }) => {
    const scripted = mode === "print" || mode === "json"
    const other = source === "extension" ? "system" : scripted ? "sdk" : undefined
    // What is queued during a run starts none, and the transcript shows it as the user's.
    if (!streamingBehavior) sender = other
    else if (other) await session?.send("UserPromptSubmit", { prompt: text, source: other })
  })
  on("before_agent_start", async ({ prompt }) => {
    const content = await session?.prompted(prompt, sender)
    // A custom message goes to the model, and is not saved as the user's.
    if (content) return { message: { customType: "memoryd", content, display: false } }
  })
  on("tool_result", async ({ toolName, input, content, isError, parentToolCallId }) => {
    if (parentToolCallId) return // A script made the call, and would take the addition for data.
    const outcome = { failed: isError, output: textsOf(content).join("\n") }
    const text = await session?.called(toolName, input, outcome)
    if (text) return { content: withAddition(content, text) }
  })
  on("message_end", ({ message }) => {
    if (session && message.role === "assistant") session.lastReply = textsOf(message.content).at(-1)
  })
  on("agent_settled", async () => void (await session?.stopped()))
  on("session_before_compact", async () => void (await session?.send("PreCompact")))
  on("session_compact", async () => void (await session?.compacted()))
  on("session_shutdown", async ({ reason }) => {
    if (reason !== "reload") await session?.ended()
  })
}
