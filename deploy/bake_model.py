"""Downloads an encoder's weights into the caches, so that workers need no model hub: python bake_model.py NAME"""

import sys

from tagmine.features.encoders.settings import EncoderSettings
from tagmine.model import encoders

settings = encoders.resolve(EncoderSettings(encoder=sys.argv[1]))
encoders.load(settings).encode([])
encoders.encode_text(settings, ["photo"])
print(encoders.identity(settings))
