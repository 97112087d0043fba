from tests.interface import RECORD, interface


def test_nothing_released_is_gone_or_changed():
    assert sorted(set(RECORD.read_text("utf-8").splitlines()) - set(interface())) == []


def test_everything_public_is_on_record():
    assert sorted(set(interface()) - set(RECORD.read_text("utf-8").splitlines())) == []
