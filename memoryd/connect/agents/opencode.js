import { homedir } from "node:os"
import { resolve } from "node:path"

const DATA = process.env.XDG_DATA_HOME || resolve(homedir(), ".local/share")
const DATABASE = resolve(DATA, "opencode", process.env.OPENCODE_DB || "opencode.db")

function openSession({ id, parentID }, cwd, source, notify) {
  const whose = parentID ? { session_id: parentID, agent_id: id } : { session_id: id }
  return new Session({ ...whose, cwd, transcript_path: DATABASE }, source, notify)
}

const endAll = (sessions) => Promise.all([...sessions.values()].map((session) => session.ended()))

/** Tell memoryd's gateway which of OpenCode's agents is asking, and in which project. */
function nameCaller(headers, agent, directory) {
  headers["x-memoryd-agent"] = encodeURI(agent)
  headers["x-memoryd-project"] = `file://${encodeURI(directory)}`
}

/** The plugin for OpenCode 1. */
async function server({ client, directory }) {
  const sessions = new Map()
  const toast = (message) => client.tui.showToast({ body: { message, variant: "info" } })

  async function open(id) {
    const [info, earlier] = await Promise.all([
      client.session.get({ path: { id } }),
      client.session.messages({ path: { id }, query: { limit: 1 } }),
    ])
    const source = sourceOf(earlier.data[0]?.info.time.created, info.data.time.created)
    sessions.set(id, openSession(info.data, info.data.directory, source, toast))
  }

  return {
    "chat.message": quietly(async ({ sessionID }, { message, parts }) => {
      if (!sessions.has(sessionID)) await open(sessionID)
      const [prompt] = textsOf(parts.filter((part) => !part.synthetic && !part.ignored))
      const text = await sessions.get(sessionID).prompted(prompt)
      if (!text) return
      // Parts are ordered by id. A synthetic one goes to the model, and is not shown as the user's.
      const id = `${parts.at(-1).id}m`
      parts.push({ id, sessionID, messageID: message.id, type: "text", text, synthetic: true })
    }),
    "tool.execute.after": quietly(async ({ sessionID, tool, args }, result) => {
      if (typeof result.output !== "string") return // The result of an MCP tool.
      const outcome = { failed: Boolean(result.metadata?.exit), output: result.output }
      const text = await sessions.get(sessionID)?.called(tool, args, outcome)
      if (text) result.output = paragraphs(result.output, text)
    }),
    "experimental.text.complete": quietly(({ sessionID }, { text }) => {
      if (sessions.has(sessionID)) sessions.get(sessionID).lastReply = text
    }),
    "experimental.session.compacting": quietly(async ({ sessionID }) => {
      await sessions.get(sessionID)?.send("PreCompact")
    }),
    "chat.headers": quietly(({ agent, provider }, { headers }) => {
      // A provider that is called directly is told nothing.
      if (provider?.options?.headers?.["x-memoryd-token"]) nameCaller(headers, agent, directory)
    }),
    event: quietly(async ({ event: { type, properties } }) => {
      if (type === "session.compacted") await sessions.get(properties.sessionID)?.compacted()
      if (type === "session.idle") await sessions.get(properties.sessionID)?.stopped()
    }),
    dispose: quietly(() => endAll(sessions)),
  }
}

/** The plugin for OpenCode 2. */
async function setup(context) {
  if (!context.session) return // OpenCode 1 calls this too, with a part of the API.
  const sessions = new Map()

  async function open(sessionID) {
    const [info, earlier] = await Promise.all([
      context.session.get({ sessionID }),
      context.session.context({ sessionID }),
    ])
    const last = earlier.findLast((message) => message.type === "assistant")
    const source = sourceOf(last?.time.created, info.time.created)
    sessions.set(sessionID, openSession(info, info.location.directory, source))
  }

  async function onPrompt({ sessionID, prompt }) {
    if (!sessions.has(sessionID)) await open(sessionID)
    const text = await sessions.get(sessionID).prompted(prompt.text)
    if (text) await context.session.synthetic({ sessionID, text, resume: false })
  }

  async function onResult(call) {
    if (!Array.isArray(call.result?.content)) return
    const { content, metadata } = call.result
    const outcome = { failed: Boolean(metadata?.exit), output: textsOf(content).join("\n") }
    const text = await sessions.get(call.sessionID)?.called(call.tool, call.input, outcome)
    if (text) call.result = { ...call.result, content: withAddition(content, text) }
  }

  async function onCompaction({ sessionID }) {
    await sessions.get(sessionID)?.send("PreCompact")
  }

  function onRequest({ agent, request }) {
    if (!request.headers.has("x-memoryd-token")) return
    const headers = {}
    nameCaller(headers, agent, context.location.directory)
    for (const [name, value] of Object.entries(headers)) request.headers.set(name, value)
  }

  async function followEvents() {
    for await (const { type, data } of context.event.subscribe()) {
      const session = sessions.get(data?.sessionID)
      if (!session) continue
      if (type === "session.text.ended") session.lastReply = data.text
      if (type === "session.compaction.ended") session.compacted()
      if (/^session\.execution\.(succeeded|failed|interrupted)$/.test(type)) session.stopped()
    }
  }

  await context.session.hook("prompt", quietly(onPrompt))
  await context.session.hook("compaction", quietly(onCompaction))
  await context.session.hook("http.request", quietly(onRequest))
  await context.tool.hook("execute.after", quietly(onResult))
  quietly(followEvents)()
  return quietly(() => endAll(sessions))
}

export default { id: "memoryd", server, setup }
