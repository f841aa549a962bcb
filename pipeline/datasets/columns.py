"""The usual names of a table's columns."""

import re
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

# Compared without case or punctuation. A name wins over those after a slash, and ties with others.
_USUAL_NAMES = {
    "user_id": "userid reviewerid customerid uid memberid visitorid clientid buyerid "
    "customeruserid customernumber customerno / user customer "
    "/ email customeremail billingemail emailbilling",
    "item_id": "itemid parentasin movieid productid sku iid articleid bookid stockcode lineitemsku "
    "productsku itemsku variantsku / asin / item product / lineitemname",
    "rating": "rating overall stars / score",
    "timestamp": "timestamp unixreviewtime / datetime time / date createdat orderdate invoicedate "
    "purchasedate transactiondate datecreated",
    "split": "split xlabel",
    "event": "event eventtype eventname action actiontype behavior behaviour behaviortype "
    "behaviourtype interaction interactiontype activity activitytype",
    "order_id": "orderid ordernumber orderno order invoiceno invoice invoicenumber receiptid",
    "title": "title / name / productname / movietitle",
    "description": "description / text / overview / plot / desc / productdescription / bodyhtml "
    "/ shortdescription",
    "image": "image / imageurl / imagepath / imurl / imageurlhighres / images / img / picture "
    "/ photo / poster / imagesrc / productimageurl / variantimage",
    "audio": "audio / audiourl / audiopath / audiofile / sound / soundfile",
    "listed": "listed listedat listedon listeddate datelisted listingdate "
    "/ launchdate availablefrom datefirstavailable "
    "/ createdat createdon created createddate datecreated creationdate "
    "/ dateadded addedat addedon / publishedat",
}
_ID = "id|no|nr|num|number|nummer|numero|code|codigo|key|ref|reference|uuid|hash"


def _id_of(things: str) -> str:
    """As in customer_unique_id, Kundennummer and "ID de cliente"."""
    before = rf"(({_ID}|n)(d[eiuo]l?|dela)?|anonymous|unique|external|line|billing)?"
    return rf"{before}({things})(s|n)?(unique|pseudo|external)?({_ID})?"


# How other names are built. These are looked for in the plain name, and the cells must agree.
_SIMILAR_NAMES = {
    "user_id": "^("
    + _id_of(
        "user|customer|cust|client|visitor|member|buyer|shopper|reviewer|kunde|nutzer|benutzer"
        "|cliente|usuario|utilisateur|utente|klant|klient|e?mail(address|adresse)?"
    )
    + "|(anonymous|distinct|account|contact)id)$",
    "item_id": "^"
    + _id_of(
        "item|product|prod|article|variant|variation|sku|ean|gtin|upc|isbn|barcode|artikel"
        "|produ[ik]t|produc?to|articulo|articolo|prodotto|ugs"
    )
    + "$",
    "order_id": "^("
    + _id_of(
        "order|invoice|receipt|bestell(ung)?|rechnung|auftrag|commande|pedido|ordine|factur[ea]"
    )
    + rf"|(transaction|basket)({_ID}))$",
    "event": r"^(type?|tipo)?(d[e']?)?(event[oe]?|evenement|ereignis|aktion|action|accion|azione)"
    r"(s?art|s?type?|kind)?$",
    "timestamp": r"time|dat[aeu]|dat$|^ts|ts$|edat$|epoch|zeit|fecha|tijd|when"
    r"|[时時][间間]|日[期時付]|время",
    "rating": r"^(?!.*(av(era)?g|mean|count|number|total|age$))"
    r".*(rating|stars?|sterne|bewertung|valoracion|calificacion|评分|評価|оценка)(value|score)?$",
    "title": r"name|title|titel|titre|titulo|titolo|bezeichnung|^nom|naam|nazwa|название|名",
    "description": r"desc|beschreibung|schrijving|opis|summary|details$|описание|描述|説明",
    "image": r"image|img|immagin|picture|photo|foto|bild|thumb|afbeelding",
}
USES = {
    "user_id": "It names the customer.",
    "item_id": "It names the item.",
    "rating": "It rates the item.",
    "timestamp": "It puts the rows in order of time.",
    "split": "It gives each row's part under split.method: given.",
    "order_id": "An order's lines share its customer, its time and its status.",
    "event": "It gives each row's kind of event.",
    "is_goal": "It says which rows are a success.",
    "response": "A row is removed if this says no.",
    "quantity": "A row is removed if this is zero. A negative one is a return of so many.",
    "status": "A row is removed if this says cancelled, refunded, returned, failed or unpaid.",
    "cancelled": "A row is removed if this is set.",
    "item_name": "It finds the product of a line whose SKU is unknown.",
    "format": "The table's format gives it a meaning.",
    "delivery": "An unpaid order counts if this says that it was delivered.",
    "variant": "It puts a variant under its product.",
    "title": "It labels the item, and is the default text if no item has a description.",
    "description": "It is the item's default text.",
    "features": "It stands in for a missing description or picture.",
    "image": "It locates the item's picture.",
    "audio": "It locates the item's sound.",
    "on_sale": "No list holds a product that this calls a draft, hidden or the like.",
    "listed": "A fit at an earlier date does not know the item, unless it had an event by then.",
}


@dataclass(frozen=True)
class Layout:
    """The columns that a kind of table must have and may have."""

    required: tuple[str, ...]
    optional: tuple[str, ...]
    prefix: str
    """Of this table's settings."""
    other_names: Mapping[str, str]
    deciding: tuple[str, ...]
    """Roles of the columns that say whether a row counts. Each may have several."""

    @property
    def roles(self) -> tuple[str, ...]:
        return self.required + self.optional

    @property
    def settable(self) -> tuple[str, ...]:
        return self.roles + self.deciding

    def setting(self, name: str) -> str:
        return f"dataset.{self.prefix}{name}"

    def ranks(self, role: str, header: Sequence[str]) -> dict[int, int]:
        """By position, each column with one of the role's names. A lower rank is likelier."""
        tiers = f"{_USUAL_NAMES[role]} / {self.other_names.get(role, '')}".split("/")
        names = [*map(plain_name, header)]
        return {
            place: rank
            for rank, tier in enumerate(tiers)
            for usual in tier.split()
            for place, name in enumerate(names)
            if name == usual
        }

    def resembles(self, role: str, name: str) -> bool:
        pattern = _SIMILAR_NAMES.get(role)
        bare = re.sub(r":(token|float)$", "", name)
        own = bare.rpartition(".")[2]  # A nested field is written as items.item_id.
        return bool(pattern and any(re.search(pattern, plain_name(words(x))) for x in (bare, own)))

    def fitness(self, header: Sequence[str], mapped: Mapping[str, Sequence[str]]) -> int:
        """How many roles a row of cells names, or 0 if it lacks a required one."""
        names = set(map(plain_name, header))
        found = {
            role
            for role in self.roles
            if self.ranks(role, header) or names & set(map(plain_name, mapped.get(role, ())))
        }
        found |= {x for x in self.required if any(self.resembles(x, name) for name in header)}
        return len(found) if found >= set(self.required) else 0


CONTENT_ROLES = ("title", "description", "image", "audio")
INTERACTIONS = Layout(
    required=("user_id", "item_id"),
    optional=("rating", "timestamp", "split", "event", "order_id"),
    prefix="",
    other_names={},
    deciding=("quantity", "status", "cancelled", "response"),
)
ITEMS = Layout(
    required=("item_id",),
    optional=(*CONTENT_ROLES, "listed"),
    prefix="items_",
    other_names={"item_id": "id / handle urlhandle"},
    deciding=("on_sale",),
)


def names_an_id(name: str) -> bool:
    return bool(re.search(rf"({_ID}|phone|isbn|ean|sku)$", plain_name(words(name))))


def plain_name(name: str) -> str:
    """RecBole's headers end in a type."""
    return re.sub(r":(token|float)(_seq)?\s*$|[\W_]", "", name.casefold())


def words(text: str) -> str:
    """In lower case and without accents: "AddToCart" and "add_to_cart" are "add to cart"."""
    apart = unicodedata.normalize("NFKD", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", text))
    bare = unicodedata.normalize("NFC", re.sub("[\u0300-\u036f]", "", apart))
    return re.sub(r"[\W_]+", " ", bare.casefold()).strip()


def item_column(name: str, columns: Sequence[str]) -> str | None:
    """What a column of the user's items table is called here, where roles have replaced names."""
    roles = [role for role in CONTENT_ROLES if ITEMS.ranks(role, [name])]
    return next((x for x in (name, plain_name(name), *roles) if x in columns), None)
