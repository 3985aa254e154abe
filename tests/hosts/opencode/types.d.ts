// The parts of Node and of OpenCode that the plugin uses, for the type checker. Their own declarations are npm packages.

declare module "node:child_process" {
  interface Stream {
    setEncoding(encoding: string): this;
    on(event: string, listener: (text: string) => void): this;
    end(text: string): void;
    unref?(): void;
  }
  interface Child {
    stdin: Stream;
    stdout: Stream;
    stderr: Stream;
    on(event: "error" | "close", listener: (code: number | null) => void): this;
    unref(): void;
  }
  export function spawn(program: string, options: string[], settings: { timeout?: number }): Child;
}

declare module "node:crypto" {
  export function randomUUID(): string;
}

declare module "@opencode-ai/plugin" {
  type Part = { type: string; text?: string; id?: string; sessionID?: string; messageID?: string; synthetic?: boolean };
  type Session = { id: string; parentID?: string };
  type Prompt = (request: { path: { id: string }; body: { parts: Part[] } }) => Promise<unknown>;
  type Client = {
    session: { get(request: { path: { id: string } }): Promise<{ data: Session }>; prompt: Prompt; promptAsync?: Prompt };
  };
  type Call = { tool: string; sessionID: string; callID: string };
  type Hook<Input, Output = void> = (input: Input, output: Output) => Promise<void>;
  export type Plugin = (context: { client: Client; directory: string }) => Promise<{
    event?: Hook<{ event: { type: string; properties: { info?: Session; sessionID: string } } }>;
    "chat.message"?: Hook<{ sessionID: string; agent?: string; model?: object }, { message: { id: string }; parts: Part[] }>;
    "tool.execute.before"?: Hook<Call, { args: unknown }>;
    "tool.execute.after"?: Hook<Call & { args?: unknown }, { output: string; content?: Part[] } | undefined>;
    "shell.env"?: Hook<{ sessionID?: string }, { env: Record<string, string> }>;
  }>;
}

declare const HOOK_COMMAND: string[];
