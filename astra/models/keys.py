"""Stores API keys, each under the one address that it may be sent to.

The config file lists the addresses even when the keychain holds the keys, so that a run which needs no stored key never
waits for the keychain.
"""

from contextlib import suppress

from astra.base.config import config_path, home, update_config
from astra.errors import UsageError
from astra.models.addresses import config_table

_IN_KEYCHAIN = "(in the keychain)"


def clean(key: str) -> str:
    """Strip the white space that comes with pasting, and refuse a key that cannot go into an HTTP header."""
    key = key.strip().removeprefix("\ufeff")
    if not (key.isascii() and key.isprintable()) or " " in key:
        raise UsageError("The API key holds a space or a character that no key has. Copy it again.")
    return key


def addresses() -> list[str]:
    """List the addresses that have a stored key."""
    return list(config_table("api_keys"))


def location(address: str) -> str | None:
    """Describe where the key for `address` is stored, for a message to the user. Returns None if there is no key."""
    entry = config_table("api_keys").get(address)
    return entry and ("the keychain" if entry == _IN_KEYCHAIN else str(config_path()))


def load(address: str) -> str | None:
    entry = config_table("api_keys").get(address)
    if entry != _IN_KEYCHAIN:
        return entry
    import keyring

    try:
        return keyring.get_password(_keychain_service(), address)
    except Exception as error:  # Each backend has errors of its own.
        raise UsageError(
            f"The key for {address} is in the keychain, which is locked or out of reach ({type(error).__name__}). "
            "Unlock it, or run `astra auth login` again."
        ) from error


def store(address: str, key: str) -> None:
    import keyring

    entry = key
    with suppress(Exception):  # With no working keychain, the key goes into the config file.
        keyring.set_password(_keychain_service(), address, key)
        if keyring.get_password(_keychain_service(), address) == key:  # The null backend takes a key and forgets it.
            entry = _IN_KEYCHAIN
    update_config(api_keys=config_table("api_keys") | {address: entry})


def forget(address: str) -> None:
    table = config_table("api_keys")
    if table.pop(address, None) == _IN_KEYCHAIN and load(address):
        import keyring

        try:
            keyring.delete_password(_keychain_service(), address)
        except Exception as error:
            raise UsageError(f"The keychain would not give up the key for {address}. Unlock it first.") from error
    update_config(api_keys=table or None)


def _keychain_service() -> str:
    return f"astra ({home()})"
