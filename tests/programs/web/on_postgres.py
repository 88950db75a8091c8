"""Queries through SQLAlchemy and asyncpg, with a pool of two connections."""

import os

import handlers
from fastapi import FastAPI, Response
from sqlalchemy import text
from sqlalchemy.ext.asyncio import AsyncSession, create_async_engine

app = FastAPI()
engine = create_async_engine(os.environ["DATABASE"].replace(":", "+asyncpg:", 1), pool_size=2, max_overflow=0)


@app.get("/slow")
async def slow():
    async with AsyncSession(engine) as session:
        await session.execute(text("select 1"))  # first query
        await session.execute(text(f"select pg_sleep(0.2) /* hunter{2} */"))  # slow query


async def author(session):
    return await session.scalar(text("select pg_sleep(0.01)"))


@app.get("/feed")
async def feed():
    async with AsyncSession(engine) as session:
        for _ in range(15):
            await author(session)  # repeats


@app.get("/control/{what}")
async def control(what: str):
    return Response(await handlers.control(what))
