"""A driver binds one sort of subject and calls it. Each module here has a class `Driver`.

`Driver(name, arguments)` runs once, in the host, and raises `LoadError` if the subject does not
fit. It has the `subject` and a `description`, and `run(task, place)` returns a rank's result.

A driver that puts the subject's inputs on `place.device` says so with "any_device" in its
description. A module's `PRELOAD` names the modules that every rank would otherwise import, and
its `prepare()` does once what would be the same for every subject.

A script's processes do no tasks. Its driver has `serve` instead, which is the whole life of one.
"""
