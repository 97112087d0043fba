"""From a line of text to a sentence."""

START, END, UNKNOWN = SPECIAL_WORDS = ("<s>", "</s>", "<unk>")


def utterance_from_line(line: str | bytes) -> list[str]:
    """The words of a line between `<s>` and `</s>`, or nothing if it is blank."""
    words = (line.decode() if isinstance(line, bytes) else line).split()
    if words and words[0] != START:
        words.insert(0, START)
    if words and words[-1] != END:
        words.append(END)
    return words
