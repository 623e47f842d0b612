"""The gender of French nouns, and the stems of verbs. All arguments are in lowercase."""

from typing import NamedTuple

import regex

_MASCULINE_NOUNS = frozenset(
    """cadre câble casque centre code comité commerce compte contexte contrôle côté dentiste député
    dimanche disque domaine domicile frère groupe guide livre lycée magazine membre mode modèle
    module monde nombre père périphérique portefeuille poste régime rêve risque rôle
    service silence site squelette style texte titre traité type véhicule verre
    volume""".split()  # noqa: SIM905
)
_FEMININE_NOUNS = frozenset(
    """base boîte cage carte chanson clause clé clef commande couleur crème demande dent erreur
    façon faim fenêtre fin foi forêt grammaire leçon ligne liste loi main maman mémoire mer mort
    moto nuit page paire part peau peur photo pièce plage plupart radio règle requête sœur soeur
    souris table télé trajectoire valeur victoire vidéo voix zone""".split()  # noqa: SIM905
)
_FEMININE_ENDING = regex.compile(
    r"(?:[gntsx]ion|aison|té|tié|[^sc]ée|[ae]nce|ure|[^gn]ie|ise|ette|elle|ière|ade|ude|esse"
    r"|[^a]ine|aille|che)$"
)
_MASCULINE_ENDING = regex.compile(
    r"(?:age|isme|[ie]er|eau|teur|[cdfglmpt]|oire?|aire|ège|ème|phone|scope|gramme|mètre|cycle)$"
)
_STEM_CHANGES = (
    (regex.compile(r"é(?=[^aeiouyéè]+$)|e(?=(?:[^aeiouyéèx]|vr)$)"), "è"),
    (regex.compile(r"(?<=e)([lt])$"), r"\1\1"),
    (regex.compile(r"y$"), "i"),
)
_CONJUGATION_TABLE = """
prendre:pris,prend,pren,prenn,prendr mettre:mis,met,mett,mett,mettr uire:uit,ui,uis,uis,uir
crire:crit,cri,criv,criv,crir faire:fait,fai,fais,fass,fer dire:dit,di,dis,dis,dir
lire:lu,li,lis,lis,lir indre:int,in,ign,ign,indr clure:clu,clu,clu,clu,clur
suivre:suivi,sui,suiv,suiv,suivr aître:u,aî,aiss,aiss,aîtr raire:rait,rai,ray,rai,rair
soudre:solu,sou,solv,solv,soudr dre:du,d,d,d,dr pre:pu,p,p,p,pr enir:enu,ien,en,ienn,iendr
vrir:vert,vre,vr,vr,vrir ffrir:ffert,ffre,ffr,ffr,ffrir courir:couru,cour,cour,cour,courr
quérir:quis,quier,quér,quièr,querr cevoir:çu,çoi,cev,çoiv,cevr voir:vu,voi,voy,voi,verr
servir:servi,ser,serv,serv,servir sortir:sorti,sor,sort,sort,sortir
sentir:senti,sen,sent,sent,sentir dormir:dormi,dor,dorm,dorm,dormir
répartir:réparti,réparti,répartiss,répartiss,répartir partir:parti,par,part,part,partir
vivre:vécu,vi,viv,viv,vivr rire:ri,ri,ri,ri,rir boire:bu,boi,buv,boiv,boir
croire:cru,croi,croy,croi,croir ir:i,i,iss,iss,ir
"""
"""Infinitive ending: `VerbStems`. The first ending that fits applies."""


class VerbStems(NamedTuple):
    participle: str
    singular: str
    plural: str
    """That of `nous` and `vous`."""
    third_plural: str
    future: str


_STEMS_BY_ENDING = {
    ending: VerbStems(*stems.split(","))
    for ending, stems in (row.split(":") for row in _CONJUGATION_TABLE.split())
}


def is_feminine(noun: str) -> bool | None:
    """Return None if neither the lists nor the ending of the singular `noun` show its gender."""
    if noun in _FEMININE_NOUNS or noun in _MASCULINE_NOUNS:
        return noun in _FEMININE_NOUNS
    if _FEMININE_ENDING.search(noun):
        return True
    return False if _MASCULINE_ENDING.search(noun) else None


def list_changed_stems(stem: str) -> list[str]:
    """Return what `stem` may become before a silent ending: `gèr`, `appell`, `envoi`."""
    stems = (pattern.sub(replacement, stem) for pattern, replacement in _STEM_CHANGES)
    return [each for each in stems if each != stem]


def find_verb_stems(infinitive: str) -> VerbStems | None:
    """Return None unless `infinitive` ends like a verb in -ir or -re."""
    for ending, stems in _STEMS_BY_ENDING.items():
        if infinitive.endswith(ending):
            return VerbStems(*(infinitive.removesuffix(ending) + stem for stem in stems))
    return None


def find_infinitives(plural_stem: str) -> dict[str, VerbStems]:
    """Return the verbs in -ir or -re that would have `plural_stem`. They may not exist."""
    infinitives = (
        plural_stem.removesuffix(stems.plural) + ending
        for ending, stems in _STEMS_BY_ENDING.items()
        if plural_stem.endswith(stems.plural)
    )
    return {
        infinitive: stems
        for infinitive in infinitives
        if (stems := find_verb_stems(infinitive)) and stems.plural == plural_stem
    }
