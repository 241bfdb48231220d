"""Lists the inflections that a query or a target's tag may have, though no reference image does."""

import re

from ...store.text.dictionaries import entry

# What may be cut from a lemma, and the endings that may then follow. The dictionary says which of the results exist.
_ENDINGS = {
    "de": {"": "- e n s en em er es ern nen se", "en": "t end", "um": "en", "a": "en"},
    "fr": {"": "- s x e es ne nes le les", "l": "ux", "il": "ux", "er": "e ent ant"},
    "es": {"": "- s es", "z": "ces", "o": "a as", "ar": "a an ando", "er": "e en iendo", "ir": "e en iendo"},
}
_LAST_VOWEL = re.compile("(?i)(a(?=u)|(?<!a)u|[aoáéíóú])(?=u?[^aouáéíóú]*$)")
_CHANGED = str.maketrans("aouAOU", "äöüÄÖÜ"), str.maketrans("áéíóú", "aeiou")


def inflections(lemma: str, language: str) -> list[str]:
    """Returns the dictionary's words that look like forms of a lemma. Some may be of another word."""
    change = _CHANGED[language != "de"]  # Baum, Bäume; camión, camiones
    stems = dict.fromkeys([lemma, _LAST_VOWEL.sub(lambda vowel: vowel[0].translate(change), lemma, 1)])
    forms = (
        stem.removesuffix(cut) + ending.strip("-")
        for stem in stems
        for cut, endings in _ENDINGS[language].items()
        if stem.endswith(cut)
        for ending in endings.split()
    )
    return [form for form in dict.fromkeys(forms) if entry(form, language)]
