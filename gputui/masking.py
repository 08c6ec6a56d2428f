"""Hides secrets in environments and command lines."""

import re
from collections.abc import Sequence

MASK = "********"

_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_SECRET_PARTS = ("secret", "passw", "passphrase", "credential", "apikey", "accesskey", "privatekey", "webhook")
_SECRET_ENDINGS = {"key", "pass", "pwd", "pw", "pat", "auth", "authorization", "cookie", "jwt", "dsn", "bearer"}
# A tokenizer's special tokens and a data set's keys are settings that users want to read.
_HARMLESS_BEFORE = {"pad", "eos", "bos", "unk", "mask", "sep", "cls", "per", "text", "label", "sort", "metric", "json"}
_SECRET_VALUE = re.compile(
    r"(?<=://)[^/\s@]{1,512}(?=@)"
    r"|\b(?:hf_|gh[pousr]_|github_pat_|glpat-|xox[abprs]-|sk-)(?=[\w-]{0,64}[A-Z0-9])[\w-]{20,}"
    r"|\b(?:AKIA|ASIA)[A-Z0-9]{16}\b"
    r"|\beyJ[\w-]{8,512}\.[\w.-]{8,}"
    r"|(?<=Bearer )\S+"
    r"|-----BEGIN [A-Z ]{0,20}PRIVATE KEY[\s\S]*"
)
# A name and its value inside one string: a shell's -c script, a URL's query, a line of JSON.
_NAME_BEFORE_VALUE = re.compile(r"""(?<![\w.-])(?:(--?[\w.-]{1,80})\s+(?!-)|([\w.-]{1,80})(?:=|["']\s?:\s*))""")
_VALUE = re.compile(r""""[^"]*"|'[^']*'|[^\s&;]+""")


def is_secret_name(name: str) -> bool:
    words = [word.lower() for word in _WORD.findall(name)]
    if not words or name in ("PWD", "OLDPWD"):
        return False
    if any(part in "".join(words) for part in _SECRET_PARTS):
        return True
    if len(words) > 1 and words[-2] in _HARMLESS_BEFORE:
        return False
    return words[-1] in _SECRET_ENDINGS or words[-1].endswith("token")


def mask_text(text: str) -> str:
    text = _SECRET_VALUE.sub(MASK, text)
    pieces, position = [], 0
    for name in _NAME_BEFORE_VALUE.finditer(text):
        if (
            name.start() >= position
            and is_secret_name(name[1] or name[2])
            and (value := _VALUE.match(text, name.end()))
        ):
            pieces += [text[position : name.end()], MASK]
            position = value.end()
    return "".join(pieces) + text[position:]


def mask_variable(name: str, value: str) -> str:
    # In an environment a suffix often follows the telling word, as in HF_TOKEN_2 or API_KEY_PROD.
    if value and (is_secret_name(name) or not {"TOKEN", "KEY", "KEYS"}.isdisjoint(name.upper().split("_"))):
        return MASK
    return mask_text(value)


def mask_command(arguments: Sequence[str]) -> str:
    masked, value_is_secret = [], False
    for argument in arguments:
        name, equals, _ = argument.partition("=")
        secret_name = " " not in name and is_secret_name(name)
        if value_is_secret and not argument.startswith("--"):
            masked.append(MASK)
        else:
            masked.append(f"{name}={MASK}" if equals and secret_name else mask_text(argument))
        value_is_secret = secret_name and not equals and name.startswith("-")
    return " ".join(masked)
