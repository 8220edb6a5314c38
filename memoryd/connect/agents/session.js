import { spawn } from "node:child_process"

const TIMEOUT_MS = 10_000
const EDITORS = new Set(["edit", "multiedit", "write", "patch", "apply_patch"])
const SHELLS = new Set(["bash", "shell"])

/** Hand an event to memoryd-hook. Resolves to its answer, which is empty on any failure. */
function runHook(event) {
  const printed = new Promise((resolve) => {
    // Detached, because an agent that exits signals its process group, and the last event is lost.
    const options = { detached: true, stdio: ["pipe", "pipe", "ignore"] }
    const hook = spawn(HOOK[0], HOOK.slice(1), options)
    const timer = setTimeout(() => hook.kill("SIGKILL"), TIMEOUT_MS)
    let stdout = ""
    function finish() {
      clearTimeout(timer)
      resolve(stdout)
    }
    hook.on("error", finish).on("close", finish)
    hook.stdout.setEncoding("utf8").on("data", (text) => (stdout += text))
    hook.stdin.on("error", () => {}).end(JSON.stringify(event))
  })
  return printed.then((text) => JSON.parse(text) ?? {}).catch(() => ({}))
}

/** Wrap a handler so that it never throws: the agent would fail the prompt or the tool call. */
function quietly(handler) {
  return async (...args) => {
    try {
      return await handler(...args)
    } catch {}
  }
}

const paragraphs = (...texts) => texts.filter(Boolean).join("\n\n")
const withAddition = (parts, text) => [...parts, { type: "text", text: `\n${text}` }]
const textsOf = (parts) => parts.filter((part) => part.type === "text").map((part) => part.text)

/** How a session starts, going by its last reply. A fork's history is older than the fork. */
function sourceOf(lastReplyAt, createdAt) {
  if (!lastReplyAt) return "startup"
  return new Date(lastReplyAt) < new Date(createdAt) ? "fork" : "resume"
}

/** One of the agent's sessions, told to memoryd as the events of Claude Code's hooks. */
class Session {
  constructor(fields, source, notify = () => {}) {
    this.fields = fields
    this.notify = quietly(notify)
    this.briefingDue = source
    this.lastReply = undefined
    this.stopping = undefined
  }

  /** Send an event, show the person what is meant for them, and return the text for the model. */
  async send(name, fields) {
    const answer = await runHook({ hook_event_name: name, ...this.fields, ...fields })
    if (answer.systemMessage) this.notify(answer.systemMessage)
    return answer.hookSpecificOutput?.additionalContext ?? ""
  }

  /** The briefing, once after each start or compaction. It goes with the next prompt or result. */
  async briefing() {
    const source = this.briefingDue
    this.briefingDue = undefined
    if (!source) return ""
    return this.send(this.fields.agent_id ? "SubagentStart" : "SessionStart", { source })
  }

  /** The text to add to a prompt. `source` says who sent it, if the user did not. */
  async prompted(prompt, source) {
    const briefing = await this.briefing()
    const typed = prompt && !this.fields.agent_id
    return paragraphs(briefing, typed && (await this.send("UserPromptSubmit", { prompt, source })))
  }

  /** The text to add to a tool's result. Nothing can be added before a call, short of blocking it. */
  async called(tool, input, { failed, output }) {
    const briefing = await this.briefing()
    if (EDITORS.has(tool)) {
      const path = input.filePath ?? input.path
      const edit = path
        ? { tool_name: "Edit", tool_input: { file_path: path } }
        : { tool_name: "apply_patch", tool_input: { command: input.patchText } }
      return paragraphs(briefing, await this.send("PreToolUse", edit))
    }
    if (SHELLS.has(tool) && failed) {
      const failure = { tool_name: "Bash", tool_input: { command: input.command }, error: output }
      return paragraphs(briefing, await this.send("PostToolUseFailure", failure))
    }
    return briefing
  }

  compacted() {
    this.briefingDue = "compact"
    this.lastReply = undefined // It may be the summary.
    return this.send("PostCompact")
  }

  stopped() {
    const reply = { last_assistant_message: this.lastReply }
    this.lastReply = undefined
    this.stopping = this.send(this.fields.agent_id ? "SubagentStop" : "Stop", reply)
    return this.stopping
  }

  async ended() {
    if (this.lastReply) this.stopped() // The agent may exit before it reports being idle.
    await this.stopping
    if (!this.fields.agent_id) await this.send("SessionEnd")
  }
}
