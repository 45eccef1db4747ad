from saddlepoint.problems.labels import Labels


def test_a_number_finds_the_one_name_that_spells_it():
    labels = Labels(["1.50", "2,5", "007", "1,200", "3.1", "3.10", ("4.0", 2)], "state")
    assert [labels.find(each) for each in (1.5, "1,50", 2.5, (4, "2"))] == [0, 0, 1, 6]
    assert [labels.find(each) for each in ("1.5", 7, 1.2, 1200, ("4", 2))] == [None] * 5
    assert Labels(["1.0", "1.00"], "state").find(1) is None
