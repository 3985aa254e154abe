// Written by `hive setup opencode`, which also replaces and removes it. It runs Hive's hooks for OpenCode.
/* global HOOK_COMMAND */
import { spawn } from "node:child_process";
import { randomUUID } from "node:crypto";

/** @type {string[]} */
const COMMAND = HOOK_COMMAND;
const WAKE_EXIT_CODE = 2;
const TIMEOUT_MS = 5000;
const BEFORE_TOOLS = /^(edit|write|apply_patch|bash|hive_.*)$/;

/**
 * Never rejects, since a hook that throws stops the agent's step.
 * @param {object} payload
 * @param {boolean} isWaker
 * @returns {Promise<{code: number | null, output: string}>} The context or, from a waker, its hint.
 */
function runHook(payload, isWaker) {
  return new Promise((resolve) => {
    const [program, ...options] = isWaker ? [...COMMAND, "--wake"] : COMMAND;
    const child = spawn(program, options, { timeout: isWaker ? undefined : TIMEOUT_MS });
    const stream = isWaker ? child.stderr : child.stdout;
    let output = "";
    stream.setEncoding("utf8").on("data", (/** @type {string} */ text) => (output += text));
    child.on("error", () => resolve({ code: null, output: "" }));
    child.on("close", (/** @type {number | null} */ code) => resolve({ code, output }));
    child.stdin.on("error", () => {}).end(JSON.stringify(payload));
    // A waker must not keep OpenCode from exiting.
    for (const handle of isWaker ? [child, child.stdout, child.stderr] : []) {
      if (handle.unref) handle.unref();
    }
  });
}

/** @type {import("@opencode-ai/plugin").Plugin} */
export const Hive = async ({ client, directory }) => {
  /** @type {Map<string, string>} The conversation of each session, which for a subagent is its parent's. */
  const conversations = new Map();
  /** @type {Map<string, object>} The agent and model of each conversation's last prompt. */
  const choices = new Map();

  /** @type {(session: string) => Promise<string>} */
  async function conversationOf(session) {
    let conversation = conversations.get(session);
    if (!conversation) {
      try {
        const { parentID } = (await client.session.get({ path: { id: session } })).data;
        conversation = parentID ? await conversationOf(parentID) : session;
      } catch (_) {
        return session;
      }
      conversations.set(session, conversation);
    }
    return conversation;
  }

  /** @type {(event: string, session: string) => Promise<object>} */
  async function payloadOf(event, session) {
    const conversation = await conversationOf(session);
    const subagent = conversation === session ? undefined : session;
    return { hook_event_name: event, session_id: conversation, agent_id: subagent, cwd: directory };
  }

  /** @type {(event: string, session: string, fields?: object) => Promise<{context?: string, denial?: string}>} */
  async function answerTo(event, session, fields = {}) {
    const { output } = await runHook({ ...(await payloadOf(event, session)), ...fields }, false);
    return output.endsWith("}\n") ? JSON.parse(output) : {};
  }

  /** @type {(event: string, session: string) => Promise<void>} */
  async function promptOnWake(event, session) {
    const { code, output } = await runHook(await payloadOf(event, session), true);
    if (code !== WAKE_EXIT_CODE) return;
    const body = { ...choices.get(session), parts: [{ type: "text", text: output.trim() }] };
    await (client.session.promptAsync || client.session.prompt).call(client.session, { path: { id: session }, body });
  }

  return {
    event: async ({ event: { type, properties } }) => {
      if (!["session.created", "session.idle", "session.deleted"].includes(type)) return;
      const { id, parentID } = properties.info || { id: properties.sessionID, parentID: undefined };
      if (parentID) conversations.set(id, await conversationOf(parentID));
      await answerTo(type, id);
      if (type !== "session.deleted") promptOnWake(type, id).catch(() => {});
    },

    "chat.message": async ({ sessionID, agent, model }, { message, parts }) => {
      choices.set(sessionID, { agent, model });
      const prompt = parts.map((part) => part.text || "").join("\n");
      const { context: text } = await answerTo("chat.message", sessionID, { prompt });
      if (!text) return;
      // Parts are replayed in the order of their ids, and OpenCode's own start with hexadecimal digits.
      parts.push({ id: `prt_hive${randomUUID()}`, sessionID, messageID: message.id, type: "text", text, synthetic: true });
    },

    "tool.execute.before": async ({ tool, sessionID, callID }, { args }) => {
      if (!BEFORE_TOOLS.test(tool)) return;
      const call = { tool_name: tool, tool_use_id: callID, tool_input: args };
      const { denial } = await answerTo("tool.execute.before", sessionID, call);
      if (denial) throw new Error(denial);
    },

    "tool.execute.after": async ({ tool, sessionID, callID, args }, result) => {
      if (!result) return;
      const call = { tool_name: tool, tool_use_id: callID, tool_input: args };
      const { context: text } = await answerTo("tool.execute.after", sessionID, call);
      if (!text) return;
      // An MCP tool's result is passed as its server gave it.
      if (result.content) result.content.push({ type: "text", text });
      else Object.assign(result, { output: `${result.output}\n\n${text}` });
    },

    "shell.env": async ({ sessionID }, { env }) => {
      if (!sessionID) return;
      env.HIVE_OPENCODE_SESSION = await conversationOf(sessionID);
      env.HIVE_OPENCODE_THREAD = sessionID;
    },
  };
};
