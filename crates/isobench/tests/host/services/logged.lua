-- sysbench reads a random row of cell.sh's table, and logs how long each read took.
local ffi = require("ffi")
ffi.cdef("int clock_gettime(int, long *);")
local time = ffi.new("long[2]")

local function now()
   ffi.C.clock_gettime(1, time)
   return 1e3 * tonumber(time[0]) + tonumber(time[1]) / 1e6
end

function thread_init()
   connection = sysbench.sql.driver():connect()
   log = io.open("/run/latencies", "a")
   log:setvbuf("line")
end

function event()
   local start = now()
   connection:query("SELECT c FROM sbtest1 WHERE id = " .. sysbench.rand.uniform(1, 400000))
   log:write(string.format("took %.3f ms\n", now() - start))
end
