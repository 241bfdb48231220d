"""Puts `Repair` between aiohttp's connections and its parser, which has no setting for leniency."""

import asyncio
from typing import Any

import aiohttp
from aiohttp.client_proto import ResponseHandler

from .download import Failure
from .repair import NotHttp, Repair


class LenientConnector(aiohttp.TCPConnector):
    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self._factory: Any = lambda: _RepairingHandler(asyncio.get_running_loop())


class _RepairingHandler(ResponseHandler):
    _repair: Repair | None = None

    def set_response_params(self, **options: Any) -> None:
        """Is called before each request."""
        self._repair = Repair()
        super().set_response_params(**options)

    def data_received(self, data: bytes) -> None:
        if data and self._repair:  # aiohttp itself passes no bytes, to resume its parser
            try:
                data = self._repair.feed(data)
            except NotHttp as error:
                return self._refuse(Failure("bad_response", f"the answer is not HTTP: {error}"))
            if self._repair.is_spoiled:
                self.force_close()
                if self.transport and not data and (self._payload is None or self._payload.is_eof()):
                    self.transport.close()  # it may be waiting in the pool already
        super().data_received(data)

    def _refuse(self, failure: Failure) -> None:
        if self._payload is not None and not self._payload.is_eof():
            self._payload.set_exception(failure)
        self.set_exception(failure)
        self._parser = None  # or it would report the unfinished body in place of this failure
        if self.transport:
            self.transport.close()
