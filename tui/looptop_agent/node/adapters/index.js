// One adapter for each kind of server or queue. It extends `Request`, and begins and ends each through `Requests`.
"use strict";

exports.ADAPTERS = [require("./http").start];
