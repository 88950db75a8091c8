"""The scenarios for asyncio and uvloop. A file whose name starts with an underscore is not one."""
