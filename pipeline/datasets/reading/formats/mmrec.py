"""MMRec's folders. The log has the name that RecBole gives it."""

from pipeline.datasets.reading.formats.base import Format


class MMRec(Format):
    log_marks = [["userID", "itemID", "x_label"]]
    columns = {"user_id": ["userID"], "item_id": ["itemID"], "split": ["x_label"]}
    numbers_items = True
