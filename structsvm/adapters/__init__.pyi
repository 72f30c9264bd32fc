from .nltk import NLTKParser as NLTKParser
from .nltk import NLTKTagger as NLTKTagger
from .nltk import dependency_graph as dependency_graph
from .tables import rows as rows
