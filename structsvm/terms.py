"""The descriptions of the parameters that several classes or functions share. See `documented`."""

SOLVER = """
C : float
    The weight of the slack, which is summed over the examples and not averaged. A larger C fits the training set more
    closely, and `inf` is the hard margin.
tol : float
    Stop at this relative gap between the primal and dual values, once the gap is also a small share of what there was
    to gain over `w = 0`.
max_iter : int
    The most passes of the decoder over the data. One more may follow, to certify the result.
max_time : float or None
    The most seconds to spend in the solver. The first certificate is completed whatever it takes.
n_jobs : int or None
    The number of threads, or -1 for one on each core. The result does not depend on it.
verbose : bool
    Show progress on standard error.
random_state : int, generator or None
    Seeds the order of the examples.
solver : {"marginal_dual", "cutting_plane", "n_slack", "exponentiated_gradient"}
    The algorithm. All reach the same optimum, and "marginal_dual" is usually the fastest.
rescaling : {"margin", "slack"}
    How the loss enters the hinge. "slack" needs "cutting_plane" or "n_slack", and a structure that decodes for it.
warm_start : bool
    Go on from the last fit: from the dual solution of the examples that remain, or else from its weights.
callback : callable or None
    Called after each certified pass with a copy of the model as it stands. It returns True to stop the fit.
l1 : float
    Adds `l1 |w|_1` to the objective, which makes weights exactly 0. Named features that keep no weight are dropped.
signs : array or None
    For each weight, in the order of `coef_`: 1 keeps it at 0 or above, -1 at 0 or below, and 0 leaves it free.
class_weight : dict, "balanced" or None
    Multiplies the loss of each token or node by the weight of its true label. For a classifier, it multiplies the
    example's C. "balanced" gives every label the same total.
kernel : {"linear", "poly", "rbf", "precomputed"} or callable
    The kernel on the features of nodes; other weights stay linear. "poly" is `(gamma a . b + coef0)^degree`, and "rbf"
    is `exp(-gamma |a - b|^2)`. A function takes two matrices, and returns the kernel between their rows. "precomputed"
    is for classifiers and one-class models.
degree : int
    The degree of the kernel "poly".
gamma : float, "scale" or "auto"
    The scale of the kernel. "scale" is 1 / (features * variance), and "auto" is 1 / features. For "rbf", a column whose
    offset is over 1,000 times the widest range, such as a timestamp, is centred for that variance.
coef0 : float
    The constant of the kernel "poly".
cache_size : float
    The most megabytes of the kernel's rows to keep.
"""

CERTIFICATE = """
model_ : Model
    The fitted structure, its weights, its temperature and its certificate. The other attributes read from it.
structure_ : Structure
    The fit's own copy of the structure, which knows its labels and features.
primal_ : float
    An upper bound on the optimum, and on the objective of the weights.
dual_ : float
    A lower bound on the optimum.
gap_ : float
    The relative difference between the two bounds.
certificate_ : str
    The set of outputs that the bounds refer to, such as "exact".
converged_ : bool
    Whether the fit stopped by `tol`.
n_iter_ : int
    The number of passes of the decoder.
history_ : list of dict
    The `iteration`, `seconds`, `primal`, `dual` and `gap` after each certified pass.
temperature_ : float or None
    What the scores are divided by to give probabilities, or None if the model is not calibrated.
"""

LABELLING = """
labels : sequence or None
    Every label, in the order of `cost_matrix`. None stands for the sorted labels of the training set.
cost_matrix : array of shape (labels, labels), or None
    `cost_matrix[true, predicted]` is the cost of one mistake. With None, every mistake costs 1.
fit_intercept : bool
    Append a constant feature 1, which is regularised like the others.
forbidden : "BIO", "BIOES", "IOE", "IOB1", "IOE1", list of pairs, or None
    The transitions `(label, next label)` that no output has. In a pair, None is the start or the end. "BIOES" also
    covers BILOU, BMES and BMEWO.
transition_features : True, list or None
    The features of a token that are also paired with the transition into it: all of them, those in some columns, or the
    named ones that start with some prefixes. Each takes a weight for every pair of labels. Prefixes do not go with
    `n_buckets`.
min_count : int
    Drop the named features that occur less often than this in training.
n_buckets : int or None
    Hash the named features into this many columns, and keep no names. It does not go with `min_count`.
unknown : object
    A mark, such as "?", for a true label that is not known. A set in place of a label is any of its members.
hidden_states : int
    Split each label into this many states, which training works out for itself.
"""

CODES = """
code : str, matrix or list
    "one_vs_all", "all_pairs", "minimal", "random" or "random_sparse"; a (classes, tasks) matrix of -1, 0 and +1, whose
    rows follow the sorted classes; or a list of those, to set side by side.
cost : {"zero_one", "distance"}
    In joint training, the loss of a mistake: 1, or the distance between the two rows less the true row's from itself.
n_tasks : int or None
    The length of a random code. None stands for 10 log2(classes), or 15 log2(classes) for a sparse one.
"""

PARSING = """
grammar : Grammar or None
    The rules to use, whose weights are learnt afresh. None stands for the grammar of the training trees.
markov_order : int
    How many neighbouring children a node remembers when the trees are binarised.
parent_annotation : bool
    Split each phrase's label by that of its parent.
prune : bool
    If there are tags, allow a phrase only between those where it is not too rare. That is several times as fast, and
    costs a little accuracy.
span_features : callable or None
    `span_features(words, tags, start, end)` returns named features, which are paired with the span's label.
rule_features : callable or None
    `rule_features(words, tags, position)` returns named features of the place before word `position`. They are paired
    with the rules that start, split or end there.
span_loss : callable or None
    `span_loss(symbol, start, end, gold)` is the cost of a labelled span that the true tree lacks. `gold` maps the
    `(start, end)` of the true tree's spans to their symbols.
"""

METHODS = """
X : sequence
    The inputs, one for each example.
Y : sequence
    The true outputs, one for each example.
y : sequence
    The true outputs, one for each example.
x : object
    One input.
sample_weight : array or None
    A weight for each example. In training it multiplies the example's C.
k : int
    The most outputs to return.
n : int
    The number of outputs to draw.
random_state : int, generator or None
    Seeds the draws.
probabilities : bool
    Return each output's probability in place of its score.
path : str or path
    The model file.
encoder : str, path, Encoder or None
    Another name or folder for the encoder that the model was trained with.
functions
    The functions of your own that the model was trained with, by the names of their parameters.
restrictions
    `known`, `allowed` and `forbidden`, as for `predict`. For one input, give just its item of the first two.
options
    Those of `predict`.
text : str or list of str
    Raw text. `predict_text` also takes a list of texts, and then returns a list of sentences for each. Offsets count
    the characters of each text.
lines : bool
    Take each line as one sentence.
data : Data
    The examples, on this machine or on a cluster.
state : dict
    What `state` returned.
"""

MATRIX = """
X : array or sparse matrix of shape (examples, features)
    The features.
y : array of shape (examples,)
    The true classes.
x : array of shape (features,)
    The features of one example.
"""

BRACKETS = """
required : iterable of brackets
    Brackets that a tree must have. Each is `(start, end)` or `(label, start, end)`, with `end` one past its last word.
forbidden : iterable of brackets
    Brackets that no tree may have, in the same form as those that are required.
"""

STRUCTURE = """
x : object
    One input.
y : object
    One output, which is the true one where a loss is involved.
y_hat : object
    The predicted output.
X : sequence
    The inputs.
Y : sequence
    The true outputs.
predicted : sequence
    The predicted outputs.
sample_weight : array
    A weight for each example.
w : array or mapping
    The weights, in the form of the joint features.
weights : array
    The solver's weights, which `batch.scores` takes.
scores : list of arrays
    A (rows, columns) table of scores for each block.
cells : list of tuples
    The `(block, row, column)` of each cell of an output.
size : hashable
    What the method `size` returned.
loss_scale : float
    What the loss is multiplied by before it is added to the scores.
batch : Batch
    Some examples, with their rows of features.
first : int
    The number that messages give to the first input.
position : int
    The place of an example in the batch.
restrictions : Restrictions
    The `known`, `allowed` and `forbidden` that a prediction was given.
rescaling : {"margin", "slack"}
    How the loss enters the hinge.
scorer : Scorer
    A model's weights, which `batch.scores` takes.
tables : list of arrays
    A (rows, columns) table of marginals for each block.
others : list
    The copies of this structure that were initialised on the other partitions.
"""

FILES = """
path : str or path
    The file, which may be gzipped, or "-" for standard input.
encoding : str or None
    The file's encoding. With None, it is detected.
header : bool or None
    Whether a row names the columns. With None, the file decides.
delimiter : str or None
    The character between the columns. With None, it is detected.
on_error : {"raise", "skip"}
    With "skip", damaged sentences are left out, and a warning counts them.
lemmas : bool or None
    Whether a bracket of just two words is `(tag word lemma)`, and so loses its lemma. With None, the file decides, and
    one that could be read either way is refused.
n_features : int or None
    Fixes the width, and ignores the indices beyond it. Give a test file that of the training file.
"""

SCORING = """
gold : list
    The true outputs.
predicted : list
    The predicted outputs, in the same order.
parsed : list of Tree
    The parses, in the same order. None is a failed one.
unknown : object
    The mark of a true label that is not known. Such labels are left out.
strict : bool
    Take an ill-formed chunk as no chunk. Otherwise a chunk may start with I, as in conlleval.
probabilities : array
    The stated probability of each answer.
right : array of bool
    Whether each answer was right.
n_bins : int
    The number of groups into which the answers are sorted by their probabilities.
qid : array or None
    The query of each row. The rows of a query may lie anywhere. With None, there is one query.
"""

PICTURES = """
ax : matplotlib.axes.Axes or None
    Where to draw. With None, a new figure is made. The axes are returned.
model : estimator
    The fitted model.
X : array of shape (points, 2)
    The points to draw.
"""
