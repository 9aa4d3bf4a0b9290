import io

import numpy as np
import soundfile

from tests.support.inputs import sound
from utils.coding.peers import peer_sizes
from utils.space import Space


def test_flac_is_charged_for_its_frames_and_mandatory_header_only():
    samples, file = sound(500).astype(np.int16), io.BytesIO()
    soundfile.write(file, samples, 8000, format="FLAC", compression_level=1.0)
    frames = len(file.getvalue()) - file.getvalue().index(b"\xff\xf8", 42)
    sizes = peer_sizes(sound(500) + 32768, Space("audio", (500, 1), 65536, 8000))
    assert sizes == {"FLAC": 42 + frames}
