from .conll import read_conll as read_conll
from .conllu import read_conllu as read_conllu
from .crfsuite import read_crfsuite as read_crfsuite
from .dependencies import read_dependencies as read_dependencies
from .svmlight import read_svmlight as read_svmlight
from .table import read_table as read_table
from .trees import read_trees as read_trees
from .trees import write_trees as write_trees
