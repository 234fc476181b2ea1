import numpy as np
from sklearn.tree import DecisionTreeClassifier

from rl.data.observations import Layout, Part
from rl.evidence.one_step.groups import groups_by


def test_a_group_is_named_by_its_value_whatever_the_words_of_that():
    labels = "yes", "not sure", "no"
    layout = Layout((Part("categories", (), ("reply",), (0,), (3,), labels=labels),))
    codes = np.repeat([0, 1, 2], [5, 3, 1])
    tree = DecisionTreeClassifier(random_state=0)
    groups = groups_by(tree, layout, codes[:, None].astype(np.float32), codes == 1, np.sum)
    assert str(groups[0]).partition(" ")[2] == "is not sure"
