"""What the words of a text are."""

START, END, UNKNOWN = SPECIAL_WORDS = ("<s>", "</s>", "<unk>")


def split_words(text: str) -> list[str]:
    """Any white space separates words, no-break and ideographic spaces too, as in TheanoLM."""
    return text.split()


def utterance_from_line(line: str | bytes) -> list[str]:
    """The words of a line between `<s>` and `</s>`, or nothing if it is blank.

    >>> utterance_from_line("the  cat </s>")
    ['<s>', 'the', 'cat', '</s>']
    """
    words = split_words(line.decode() if isinstance(line, bytes) else line)
    if words and words[0] != START:
        words.insert(0, START)
    if words and words[-1] != END:
        words.append(END)
    return words
