from .de import DE
class Auto(DE): pass
