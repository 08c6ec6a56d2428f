"""CUDA events, through the driver itself: it takes no lock of torch's, so the probe's thread can read them."""

from __future__ import annotations

import ctypes
from array import array
from ctypes import byref, c_float, c_int, c_void_p
from time import perf_counter
from typing import Any

from .guard import Refusal

NOT_READY = 600
NON_BLOCKING = 1
RELAXED_CAPTURE = 2
ATTRIBUTES = {"clock": 13, "sms": 16, "memory_clock": 36, "bus_width": 37, "major": 75, "minor": 76}
MADE_AT_ONCE, KEPT_READY = 64, 512
# torch's own streams are never destroyed. The id of a stream that the job brought along is its address.
LARGEST_POOLED_STREAM = 2**20


def _driver(library: Any) -> Any:
    driver = library("libcuda.so.1")
    driver.cuEventRecord.argtypes = [c_void_p, c_void_p]
    driver.cuStreamIsCapturing.argtypes = [c_void_p, c_void_p]
    driver.cuEventElapsedTime.argtypes = [c_void_p, c_void_p, c_void_p]
    driver.cuEventQuery.argtypes = driver.cuEventDestroy_v2.argtypes = [c_void_p]
    return driver


class Events:
    """Made, read and closed on the probe's thread."""

    def __init__(self, ordinal: int) -> None:
        # Recording waits while the GPU's queue is full, so it lets go of the GIL. The quick calls keep it.
        self._patient_record = _driver(ctypes.CDLL).cuEventRecord
        self._driver = driver = _driver(ctypes.PyDLL)
        self._device, self._context, self._own_stream = c_int(), c_void_p(), c_void_p()
        self._free: list[int | None] = []
        self._recorded: list[int | None] = []
        self._spoilt: list[int | None] = []
        active = c_int()
        _check(driver.cuDeviceGet(byref(self._device), ordinal))
        _check(driver.cuDevicePrimaryCtxGetState(self._device, byref(c_int()), byref(active)))
        if not active:
            raise Refusal("The job's CUDA context is not the usual one, so the probe stays out.")
        # Otherwise this thread's queries would spoil a graph that another is capturing.
        _check(driver.cuThreadExchangeStreamCaptureMode(byref(c_int(RELAXED_CAPTURE))))
        _check(driver.cuDevicePrimaryCtxRetain(byref(self._context), self._device))
        driver.cuCtxSetCurrent(self._context)
        driver.cuStreamCreate(byref(self._own_stream), NON_BLOCKING)
        self.keep_ready()

    def attributes(self) -> dict[str, int]:
        """What the card's limits follow from."""
        values = {name: c_int() for name in ATTRIBUTES}
        for name, value in values.items():
            self._driver.cuDeviceGetAttribute(byref(value), ATTRIBUTES[name], self._device)
        return {name: value.value for name, value in values.items()}

    def keep_ready(self) -> None:
        """So that the job's threads need not make any."""
        while len(self._free) < KEPT_READY:
            self._make()

    def _make(self) -> None:
        self._driver.cuCtxPushCurrent_v2(self._context)
        try:
            for _ in range(MADE_AT_ONCE):
                event = c_void_p()
                _check(self._driver.cuEventCreate(byref(event), 0))
                self._free.append(event.value)
        finally:
            self._driver.cuCtxPopCurrent_v2(byref(c_void_p()))

    def is_capturing(self, stream: int) -> bool:
        status = c_int()
        return bool(self._driver.cuStreamIsCapturing(stream, byref(status)) or status.value)

    def record(self, stream: int | None, has_room: bool = False) -> int:
        """On any thread. Returns the event's number."""
        if not self._free:
            self._make()
        event = self._free.pop()
        record = self._driver.cuEventRecord if has_room else self._patient_record
        if record(event, stream):  # the thread's current device is another, or it has none yet
            self._driver.cuCtxPushCurrent_v2(self._context)
            try:
                _check(record(event, stream))
            finally:
                self._driver.cuCtxPopCurrent_v2(byref(c_void_p()))
        number = len(self._recorded)
        self._recorded.append(event)
        while self._recorded[number] is not event:  # another thread came between the two lines above
            number += 1
        return number

    def sample(self, stream: int, latest: int) -> tuple[float, int]:
        """A moment, and an event that was in the stream by then: if it fires later, the GPU had work at that moment.

        From the probe's thread. The stream may begin a capture at any time, and the event is -1 if it has.
        """
        if latest >= 0 and not self.is_complete(latest):
            return perf_counter(), latest
        if self.is_capturing(stream):
            return perf_counter(), -1
        # The queue was empty a moment ago, so this keeps the GIL, without which the time could not be read at once.
        number = self.record(stream, has_room=True)
        now = perf_counter()
        if self.is_capturing(stream):
            self._spoilt.append(self._recorded[number])
            self._recorded[number] = None
        return now, number

    def reference(self) -> int:
        """On a stream with no work, so its time says how the GPU's clock stands to the host's."""
        return self.record(self._own_stream.value)

    def is_complete(self, number: int) -> bool:
        event = self._recorded[number]
        return event is None or self._driver.cuEventQuery(event) != NOT_READY

    def times(self) -> array[float]:
        """Each event's time in seconds after the first, or NaN. The events are then used again."""
        events, self._recorded = self._recorded, []
        times, milliseconds = array("d"), c_float()
        elapsed, result, first = self._driver.cuEventElapsedTime, byref(milliseconds), events[0]
        for event in events:
            failed = event is None or elapsed(result, first, event)
            times.append(float("nan") if failed else milliseconds.value / 1000)
        self._free += filter(None, events)
        return times

    def close(self) -> None:
        for event in filter(None, self._free + self._recorded + self._spoilt):
            self._driver.cuEventDestroy_v2(event)
        self._free, self._recorded = [], []
        self._driver.cuStreamDestroy_v2(self._own_stream)
        self._driver.cuCtxSetCurrent(None)
        self._driver.cuDevicePrimaryCtxRelease_v2(self._device)


def _check(status: int) -> None:
    if status:
        raise Refusal(f"The CUDA driver refused the probe's events, with error {status}.")
