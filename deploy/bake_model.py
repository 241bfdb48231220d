"""Downloads an encoder's weights into the caches, so that workers need no model hub: python bake_model.py NAME"""

import sys

from tagmine.features import registry
from tagmine.features.settings import EncoderSettings

settings = registry.resolve(EncoderSettings(encoder=sys.argv[1]))
registry.load(settings).encode([])
registry.encode_text(settings, ["photo"])
print(registry.identity(settings))
