"""Has bash read a block, so that quotes, variables and pipes mean what they do for a reader."""

import shutil
import subprocess

# With no PATH, only the three programs below can run, and curl's every connection goes to the test's server.
_PRELUDE = r"""
set -aeuo pipefail
note() {{ local IFS=$'\x1f'; printf '%s\0' "$*" >> notes; }}
cut() {{ {cut} "$@"; }}
grep() {{ {grep} "$@"; }}
curl() {{ {curl} --disable -sS --fail-with-body --noproxy '*' --connect-to ::{server} "$@"; }}
for program in {noted}; do eval "$program() {{ note run $program \"\$@\"; }}"; done
"""
_ENDING = """
for name in $(compgen -e); do note set "$name" "${!name}"; done
"""


def read(script, folder, variables, noted, server):
    """Gives the calls of the `noted` programs, which are not run, and the variables at the end."""
    programs = {name: shutil.which(name) for name in ("cut", "grep", "curl")}
    prelude = _PRELUDE.format(**programs, noted=" ".join(noted), server=server)
    command = [shutil.which("bash"), "--norc", "-c", prelude + script + _ENDING]
    env = variables | {"PATH": str(folder), "HOME": str(folder)}
    done = subprocess.run(command, cwd=folder, env=env, input="", capture_output=True, text=True, timeout=120)
    assert (done.returncode, done.stderr) == (0, ""), f"{script}\n{done.stdout[-500:]}\n{done.stderr}"
    notes = [each.split("\x1f") for each in (folder / "notes").read_text().split("\0")]
    (folder / "notes").unlink()
    return [words for kind, *words in notes if kind == "run"], dict(pair for kind, *pair in notes if kind == "set")
