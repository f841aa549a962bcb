"""Postage and fees, which stand among an invoice's lines and are no products."""

import pandas as pd

from pipeline.datasets.columns import words

_KIND_OF = (
    r"standard|express|priority|economy|next day|overnight|international|domestic|flat rate|free"
    r"|extra|additional|order|dotcom|bank|card|amazon|paypal|payment|service|small order|sales"
)
# A book or a film may be called by one of these.
_DOUBTFUL = (
    r"delivery|carriage|freight|handling|packing|packaging|commission|discount|adjustment|rounding"
    r"|tip|gratuity|deposit|tax|vat|manual|samples|adjust bad debt|porto|rabatt|pfand|livraison"
    r"|envio|frete|spedizione|remise|descuento|versand"
)
_SHIPPING = r"(postage|shipping)( (and )?(handling|packing|packaging|protection|insurance))?"
_COST = r"fees?|(sur)?charges?|costs?"
_SURE = (
    rf"(({_KIND_OF}) )*({_SHIPPING}|({_KIND_OF}|{_SHIPPING}|{_DOUBTFUL}) ({_COST}))"
    rf"|(({_KIND_OF}) )+(carriage|freight)|(standard|next day) delivery"
    r"|versandkosten\w*|verzendkosten|\w+gebuhr(en)?"
    r"|(frais|gastos|spese) d\w (port|livraison|envio|spedizione)"
)
_LONGEST_TITLE = 40
_NEARLY_ALL = 0.9


def fees_among(titles: pd.Series) -> pd.Series:
    """`titles` are by id. Where a title could be a product's, the id must be unlike a product's."""
    digits = titles.index.to_series().str.count(r"\d")
    usual = digits.quantile(1 - _NEARLY_ALL, interpolation="higher")
    is_short = titles.str.len() <= _LONGEST_TITLE
    plain = titles[is_short].map(words).astype("str")
    has_odd_id = (2 * digits < usual)[is_short]
    is_likely = plain.str.fullmatch(rf"(({_KIND_OF}) )*({_DOUBTFUL})|\w+ commission")
    return titles[is_short][plain.str.fullmatch(_SURE) | (is_likely & has_odd_id)]
