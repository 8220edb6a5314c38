"""The one service that every door calls: a method for each of `schemas.operations`."""

from memoryd.daemon.service.cataloguing import Cataloguing
from memoryd.daemon.service.curating import Curating
from memoryd.daemon.service.exporting import Exporting
from memoryd.daemon.service.forgetting import Forgetting
from memoryd.daemon.service.intake import Intake
from memoryd.daemon.service.operating import Operating
from memoryd.daemon.service.reading import Reading
from memoryd.daemon.service.remembering import Remembering


class Service(
    Intake, Remembering, Reading, Curating, Forgetting, Cataloguing, Operating, Exporting
):
    pass
