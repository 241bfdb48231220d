"""Small photos, described by the real exiftool."""

import subprocess

import pillow_heif
from jobs import draw, program

pillow_heif.register_heif_opener()


def exiftool(*jobs):
    """Runs several command lines in one process, since its start takes most of the time."""
    lines = "-execute\n".join("".join(f"{word}\n" for word in job) for job in jobs)
    command = [program("exiftool"), "-@", "-", "-common_args", "-overwrite_original", "-m", "-q"]
    done = subprocess.run(command, input=lines.encode(), capture_output=True)
    assert not done.returncode, done.stderr


def photo(path, seed=0):
    draw(path, "red", seed)
    return path


def packet(**lists):
    """An XMP packet with these lists, named as `dc_subject` is."""
    spaces = {
        "rdf": "http://www.w3.org/1999/02/22-rdf-syntax-ns#",
        "dc": "http://purl.org/dc/elements/1.1/",
        "lr": "http://ns.adobe.com/lightroom/1.0/",
        "digiKam": "http://www.digikam.org/ns/1.0/",
        "MicrosoftPhoto": "http://ns.microsoft.com/photo/1.0/",
    }
    content = ""
    for name, items in lists.items():
        tag = name.replace("_", ":")
        content += f"<{tag}><rdf:Bag>{''.join(f'<rdf:li>{item}</rdf:li>' for item in items)}</rdf:Bag></{tag}>"
    declared = " ".join(f'xmlns:{prefix}="{space}"' for prefix, space in spaces.items())
    return f"<rdf:RDF {declared}><rdf:Description>{content}</rdf:Description></rdf:RDF>".encode()
