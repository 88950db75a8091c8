"""Random numbers that do not come from the app's generator, which it may have seeded."""

import _random

uniform = _random.Random().random
