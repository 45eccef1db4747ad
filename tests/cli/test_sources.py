import pytest

from saddlepoint.cli.app import main


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("learn example:soccer", "Use: saddlepoint learn-equilibrium example:soccer"),
        ("frontier example:soccer", "Use: saddlepoint equilibrium example:soccer"),
        ("learn gym:FrozenLake-v1 --start 3", "--start does not apply to a sampled environment"),
        ("frontier gym:FrozenLake-v1 --average", "--average does not apply to a sampled environment"),
        ("learn gym:FrozenLake-v1 --time-column t", "--time-column does not apply to a sampled environment"),
        ("frontier example:coin-flip --objective-column a", "--objective-column does not apply to a model"),
        ("learn example:coin-flip --actions 0,1", "--actions does not apply to a model"),
    ],
)
def test_a_source_of_the_wrong_kind_is_named(capsys, arguments, message):
    assert main(arguments.split()) == 2
    assert message in " ".join(capsys.readouterr().err.split())
