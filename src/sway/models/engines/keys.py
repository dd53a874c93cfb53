"""Which of the user's keys a server is sent. The environment decides that, and never a suite."""

import os
import re
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from sway.errors import InputError
from sway.suite.engines import Engine, server_of

KEY_VARIABLE, KEYS_VARIABLE = "SWAY_API_KEY", "SWAY_API_KEYS"
_SHORTEST_SECRET, _LONGEST_WORD = 8, 15
"""A key such as EMPTY or 12345678 is a placeholder, and may well be part of an honest answer."""


@dataclass(frozen=True)
class Key:
    secret: str = field(repr=False)
    """Empty if the server is sent none."""
    fix: str = ""
    """What to do if the server refuses access."""

    @property
    def could_be_an_answer(self) -> bool:
        is_word = self.secret.isalpha() or self.secret.isdecimal()
        return len(self.secret) < _SHORTEST_SECRET or (
            is_word and len(self.secret) <= _LONGEST_WORD
        )

    def hidden_in(self, text: str) -> str:
        """A placeholder such as "x" is left within words, by which sway reads an error."""
        edge = r"\b" if self.could_be_an_answer and self.secret.isalnum() else ""
        return re.sub(edge + re.escape(self.secret) + edge, "[key]", text) if self.secret else text


def key_for(engine: Engine) -> Key:
    """A key that names no server could be any server's, so it is sent only where there is one."""
    server, unnamed = server_of(str(engine.url)), _read(KEY_VARIABLE)
    if secret := _key_named_for(str(engine.url)):
        return Key(secret, f"Correct its key in {KEYS_VARIABLE}.")
    if engine.is_the_only_server:
        return Key(unnamed, f"{'Correct' if unnamed else 'Put its key in'} {KEY_VARIABLE}.")
    why = f"The suite names several servers, so none is sent {KEY_VARIABLE}. " if unnamed else ""
    return Key("", f'{why}Give each its own key, as in {KEYS_VARIABLE}="{server}=KEY".')


def _key_named_for(url: str) -> str:
    """An entry with no scheme is for either. One that says https is never sent in the clear."""
    key, scheme = "", urlsplit(url).scheme
    for number, entry in enumerate(_read(KEYS_VARIABLE).replace(",", " ").split(), 1):
        address, equals, secret = entry.partition("=")
        address = address if "://" in address else f"{scheme}://{address}"
        try:
            server = server_of(address)
        except ValueError:
            server = ""
        if not (server and equals):
            raise InputError(
                f"entry {number} of {KEYS_VARIABLE} is not HOST=KEY. Write it as in "
                '"api.example.com=KEY localhost:8000=OTHER_KEY".'
            )
        if (urlsplit(address).scheme, server) == (scheme, server_of(url)):
            key = secret
    return key


def _read(variable: str) -> str:
    value = " ".join(os.environ.get(variable, "").split())
    if not (value.isascii() and value.isprintable()):
        raise InputError(f"{variable} holds a character that no key has. Set it again.")
    return value
