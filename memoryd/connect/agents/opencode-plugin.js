// Tells memoryd's gateway which of OpenCode's agents is asking, and in which project.
// `memoryd connect opencode --gateway` installs this file, and `memoryd disconnect` removes it.
export const Memoryd = async ({ directory }) => ({
  "chat.headers": async ({ agent, provider }, { headers }) => {
    // A provider that is called directly is told nothing.
    if (!provider?.options?.headers?.["x-memoryd-token"]) return
    headers["x-memoryd-agent"] = encodeURI(agent)
    headers["x-memoryd-project"] = `file://${encodeURI(directory)}`
  },
})
