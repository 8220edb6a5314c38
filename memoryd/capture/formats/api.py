"""JSON lines of the turns that `POST /api/turns` takes."""

from memoryd.capture.formats.reader import Reader, Turns
from memoryd.capture.formats.values import Json
from memoryd.schemas.requests import NewTurn


class ApiReader(Reader):
    @staticmethod
    def claims(record: Json) -> bool:
        return "role" in record and "text" in record

    def feed(self, record: Json, position: int) -> Turns:
        chosen = {"project": self.project} if self.project else {}
        yield NewTurn.model_validate({"file": str(self.path), **record, **chosen})
