"""What the routes of every framework's app do."""

import asyncio
import ctypes
import json
import os
import time

import anyio

spans = []


async def order():
    await anyio.sleep(0.01)
    if os.environ.get("HOLDS_GIL"):
        ctypes.PyDLL(None).sleep(2)  # holds
    time.sleep(0.3)  # blame
    return "ordered"


async def hang():
    await asyncio.Event().wait()  # hang


async def consume():
    await asyncio.Queue().get()


async def control(what):
    if what == "attach":
        from looptop_agent.hooks import start_on_demand

        start_on_demand()  # as the injected code does
    return json.dumps({"pid": os.getpid(), "spans": spans})


def traced():
    """Whether to use OpenTelemetry's instrumentation, whose spans are then listed by name."""
    if not os.environ.get("TRACED"):
        return False
    from opentelemetry import trace
    from opentelemetry.sdk.trace import SpanProcessor, TracerProvider

    class Listing(SpanProcessor):
        def on_end(self, span):
            if span.kind is trace.SpanKind.SERVER:
                spans.append(span.name)

    provider = TracerProvider()
    provider.add_span_processor(Listing())
    trace.set_tracer_provider(provider)
    return True
