import asyncio
from hashlib import pbkdf2_hmac

from looptop_agent.lab import Lab

TITLE = "Hashing passwords on the loop"
WATCH = "A password hash is slow on purpose, so every login is a stall."
ROLE = "problem"
PARTNER = "async-hash"
PARAMETERS = {"hash_ms": (20, 300, 2000)}


async def run(lab: Lab, hash_ms: int) -> str:
    rounds, key = lab.hash_rounds(hash_ms), b"secret"
    for _login in range(4):
        key = pbkdf2_hmac("sha256", key, b"salt", rounds)
        await asyncio.sleep(0.03)
    return key.hex()[:16]
