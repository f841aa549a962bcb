"""What the words for a kind of event, and for the state of an order, mean."""

import re
from collections.abc import Mapping
from enum import StrEnum

from pipeline.datasets.columns import words


class Meaning(StrEnum):
    """Each is also the name of the step that removes such rows."""

    UNDONE = "returns and cancelled orders"
    UNPAID = "unpaid and draft orders"
    REFUSAL = "removals and dislikes"
    IMPRESSION = "impressions that were not clicked"
    INTEREST = "other signs of interest"
    PURCHASE = "purchases"


# As a kind of row, these take an earlier purchase back.
_RETURN = (
    r"refund\w*|return(ed|s)?|credit note|chargeback|retour\w*|ruckgabe|(ruck)?erstatt\w+"
    r"|rembours\w+|reembols\w+|devol\w+|rimbors\w+|reso|zwrot|возврат|退款|退货|返品"
)
_UNDONE = (
    rf"{_RETURN}|cancel\w*|void(ed)?|failed|expired|trash|(suspected )?fraud(ulent)?"
    r"|storn\w+|fehlgeschlagen|abgebrochen"
    r"|an+ul+\w+|geannuleerd|echouee?|fallido|отмен\w+"
)
_UNPAID = (
    r"pending( payment)?|payment pending|awaiting payment|unpaid|not paid|on hold|abandoned"
    r"|(checkout |auto )?draft|entwurf|unbezahlt|zahlung ausstehend|in wartestellung|brouillon"
    r"|impayee?|(en )?attente( de)? paiement|borrador|pendiente( de pago)?|bozza|rascunho"
)
_PURCHASE = (
    r"purchase[ds]?|buy|bought|order(ed|s)?|transaction|sale|sold|payment|paid|conversion"
    r"|(ge)?kauft?|bestell(ung|t)|achat|achete|commande|vente|compra(do|r)?|pedido|ven[td]a"
    r"|acquisto|ordine|aankoop|zakup|покупка|заказ|购买|購入"
)
_INTEREST = (
    r"(page|product|item|detail)?view(ed|s)?|pv|click(ed|s)?|detail|select|visit(ed)?|browse"
    r"|(addto)?(cart|basket|bag|wishlist)|wish|fav(ou?rited?)?|bookmark(ed)?|saved?|liked?"
    r"|thumbs up|shared?|watch(ed)?|play(ed)?|listen(ed)?|read|download|compare|checkout|add(ed)?"
    r"|ansicht|angesehen|aufruf|klick|warenkorb|merk(liste|zettel)|wunschliste|vue|clic|clique"
    r"|consultation|panier|favori\w*|vist[ao]|visita|visualiz\w+|carrito|cesta|carrinho|carrello"
    r"|bekeken|winkelwagen|koszyk\w*|просмотр|корзин\w|浏览|点击|加购|收藏|閲覧"
)
_REFUSAL = (
    r"remov\w+|delet\w+|dislike[ds]?|un(like|fav|save|wish|follow|subscribe|bookmark|cart)\w*"
    r"|thumbs? ?down|downvote|hid(e|den)|skip(ped)?|dismiss(ed)?|reject(ed)?|clear(ed)?|empty"
    r"|entfern\w+|geloscht|retrait|retire\w*|suppr\w+|elimin\w+|quitar|rimo\w+|remoc\w+"
    r"|verwijder\w*|usun\w+|удал\w+"
)
_IMPRESSION = r"impression\w*|shown|displayed|exposure|view (item list|promotion)|list viewed"
_NEGATION = r"not?|non|nicht|kein|pas|sin|nao|from (cart|basket)|aus (dem )?warenkorb"
_COMPLETED = r"(checkout|order) (completed?|success)|completed? (checkout|order|payment)"
_BEGUN = rf"(begin|start(ed)?|initiated?) ({_PURCHASE})|({_PURCHASE}) (started|intent)"
# The first that occurs decides, so that "remove from cart" is no cart.
_KINDS = (
    (_UNDONE, Meaning.UNDONE),
    (_UNPAID, Meaning.UNPAID),
    (f"{_REFUSAL}|{_NEGATION}", Meaning.REFUSAL),
    (_IMPRESSION, Meaning.IMPRESSION),
    (_COMPLETED, Meaning.PURCHASE),
    (f"{_INTEREST}|{_BEGUN}", Meaning.INTEREST),
)
# Any other word beside a purchase may turn it into something else, as in "order shipped".
_WHOLE_PURCHASE = (
    rf"((item|product|ecommerce|online|in app|in store|place|placed) )?({_PURCHASE})"
    r"( (item|product|placed|completed?|event))?"
)


def meaning_of_kind(kind: str, declared: Mapping[str, Meaning] = {}) -> Meaning | None:
    text = words(kind)
    if text in declared:
        return declared[text]
    for pattern, meaning in _KINDS:
        if re.search(rf"\b({pattern})\b", text):
            return meaning
    return Meaning.PURCHASE if re.fullmatch(_WHOLE_PURCHASE, text) else None


def is_return(kind: str) -> bool:
    return bool(re.fullmatch(rf"((item|product|order) )?({_RETURN})( item)?", words(kind)))


def meaning_of_status(status: str, declared: Mapping[str, Meaning] = {}) -> Meaning | None:
    """The whole cell must say so, because a partly refunded order is still a purchase."""
    text = words(status).removeprefix("wc ")
    if text in declared:
        return declared[text]
    if re.fullmatch(_UNDONE, text):
        return Meaning.UNDONE
    return Meaning.UNPAID if re.fullmatch(_UNPAID, text) else None
