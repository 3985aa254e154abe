"""The makers' own binaries, each signed in to a scripted model and nothing more."""

import importlib.util
import itertools
import json
from pathlib import Path

from scripted_model import Model
from terminal import Terminal
from workstation import until

_numbers = itertools.count()


def _packaged(package, path):
    return Path(importlib.util.find_spec(package).submodule_search_locations[0]) / path


class Host:
    def __init__(self, workstation):
        self.workstation = workstation
        self.model = Model()
        self.terminals = []
        (workstation.home / "bin" / self.program.name).symlink_to(self.program)
        self.sign_in()

    def set_up(self, *options):
        self.workstation.hive("setup", self.name, *options)
        return self

    def script(self, steps, when=None):
        """Returns the text that ends the turn, and a list that fills with what the steps' tools return."""
        results, last_words = [], f"finished-{next(_numbers)}."

        def play(step, follows_tool):
            def answer(request):
                if follows_tool:
                    results.append(request.result)
                return step(request) if callable(step) else step

            return answer

        self.model.script(*[play(step, index > 0) for index, step in enumerate([*steps, last_words])], when=when)
        return last_words, results

    def run(self, *steps, options=()):
        """One headless run. Returns what its tools returned."""
        last_words, results = self.script(steps)
        self.workstation.run(self.program.name, *self.headless, *options, "work")
        assert self.model.requests and len(results) == len(steps), last_words
        return results

    def open(self, *options, inside=()):
        terminal = Terminal(self.workstation, [*inside, self.program.name, *self.interactive, *options])
        self.terminals.append(terminal)
        self.get_ready(terminal)
        return terminal

    def prompt(self, terminal, *steps, text="work"):
        """One turn in a terminal. Returns what its tools returned."""
        last_words, results = self.script(steps)
        terminal.type(text)
        terminal.wait_for(last_words)
        return results

    def times_given(self, text):
        """How often the conversation holds an entry's text, as the model was last given it."""
        return self.model.requests[-1].text.count(f"\\n{text}\\n[end hive")

    def wait_until_given(self, text):
        until(f"the model is given {text!r}", lambda: self.model.saw(text))


class ClaudeCode(Host):
    name = "claude-code"
    program = _packaged("claude_agent_sdk", "_bundled/claude")
    # The default mode needs its maker's server.
    interactive = ["--permission-mode", "acceptEdits"]
    headless = [*interactive, "-p"]
    resume = ["--continue"]
    end_of_turn = " · done"
    unsandboxed = []
    folder_variable = "CLAUDE_CONFIG_DIR"
    hooks_file = ".claude/settings.json"

    def sign_in(self):
        key = "scripted-model-key-00"
        self.workstation.environment |= {
            "ANTHROPIC_BASE_URL": self.model.url,
            "ANTHROPIC_API_KEY": key,
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
        }
        state = {
            "hasCompletedOnboarding": True,
            "customApiKeyResponses": {"approved": [key[-20:]]},
            "projects": {str(self.workstation.checkout): {"hasTrustDialogAccepted": True}},
        }
        self.workstation.write(".claude.json", state)
        self.workstation.write(self.hooks_file, {"permissions": {"allow": ["Bash"], "additionalDirectories": ["/usr"]}})

    def get_ready(self, terminal):
        terminal.wait_for("accept edits on")

    def tool(self, name, **arguments):
        return f"mcp__hive__{name}", arguments

    def shell(self, command):
        return "Bash", {"command": command}

    def create(self, path, line):
        return "Write", {"file_path": str(self.workstation.checkout / path), "content": f"{line}\n"}

    def subagent(self, task):
        return "Agent", {"description": "help", "prompt": task, "subagent_type": "general-purpose"}


class Codex(Host):
    name = "codex"
    program = _packaged("codex_cli_bin", "bin/codex")
    interactive = []
    headless = ["exec"]
    resume = ["resume", "--last"]
    end_of_turn = "Worked for"
    unsandboxed = ["--sandbox", "danger-full-access"]
    hooks_file = ".codex/hooks.json"
    folder_variable = "CODEX_HOME"

    def sign_in(self):
        self.workstation.environment["SCRIPTED_KEY"] = "key"
        settings = f"""model_provider = "scripted"
check_for_update_on_startup = false

[model_providers.scripted]
name = "scripted"
base_url = "{self.model.url}/v1"
env_key = "SCRIPTED_KEY"
wire_api = "responses"

[projects."{self.workstation.checkout}"]
trust_level = "trusted"
"""
        self.workstation.write(".codex/config.toml", settings)

    def set_up(self, *options):
        """Includes the step that setup leaves to the person."""
        super().set_up(*options)
        self.trust_hooks()
        return self

    def trust_hooks(self):
        terminal = Terminal(self.workstation, ["codex", "--no-daemon"])
        self.terminals.append(terminal)
        terminal.wait_for("Trust all and continue")
        until("the choice is made", lambda: "› 2. Trust all" in terminal.screen() or terminal.press("2"))
        terminal.press("Enter")
        self.get_ready(terminal)
        terminal.exit()
        until("that session has ended", lambda: not self.workstation.agents())

    def get_ready(self, terminal):
        terminal.wait_for("for shortcuts")

    def tool(self, name, **arguments):
        return "exec", f"text(await tools.mcp__hive__{name}({json.dumps(arguments)}))"

    def shell(self, command):
        return "exec", f"text(await tools.exec_command({json.dumps({'cmd': command})}))"

    def create(self, path, line):
        patch = f"*** Begin Patch\n*** Add File: {path}\n+{line}\n*** End Patch"
        return "exec", f"text(await tools.apply_patch({json.dumps(patch)}))"

    def subagent(self, task):
        return "collaboration.spawn_agent", {"task_name": "help", "message": task}


class Copilot(Host):
    name = "copilot"
    program = _packaged("copilot", "bin/copilot")
    interactive = ["--allow-tool", "shell", "--allow-tool", "write"]
    headless = [*interactive, "-p"]

    def sign_in(self):
        self.workstation.environment |= {
            "COPILOT_OFFLINE": "true",
            "COPILOT_PROVIDER_TYPE": "anthropic",
            "COPILOT_PROVIDER_BASE_URL": self.model.url,
            "COPILOT_PROVIDER_API_KEY": "key",
            "COPILOT_MODEL": "claude-sonnet-4.5",
        }
        self.workstation.write(".copilot/config.json", {"trustedFolders": [str(self.workstation.checkout)]})

    def tool(self, name, **arguments):
        return f"hive-{name}", arguments

    def shell(self, command):
        return "bash", {"command": command, "description": "run"}

    def create(self, path, line):
        return "create", {"path": str(self.workstation.checkout / path), "file_text": f"{line}\n"}
