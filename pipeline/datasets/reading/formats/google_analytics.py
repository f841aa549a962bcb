"""The events of Google Analytics 4, as it exports them to BigQuery."""

from pipeline.datasets.reading.formats.base import Format
from pipeline.datasets.reading.meanings import Meaning


class GoogleAnalytics(Format):
    log_marks = [["event_name", "user_pseudo_id"]]
    columns = {
        "timestamp": ["event_timestamp"],
        "event": ["event_name"],
        "order_id": ["ecommerce.transaction_id", "transaction_id"],
    }
    meanings = {
        "add payment info": Meaning.INTEREST,
        "add shipping info": Meaning.INTEREST,
        "select promotion": Meaning.INTEREST,
        "view search results": Meaning.IMPRESSION,
    }
