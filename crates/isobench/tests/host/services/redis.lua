-- Has sysbench pace and time requests that go through hiredis, Redis's own client library.
local ffi = require("ffi")
ffi.cdef([[
void *redisConnect(const char *ip, int port);
int *redisCommand(void *context, const char *format, ...);
void freeReplyObject(void *reply);
]])
local hiredis = ffi.load("libhiredis.so.1.1.0")
local REPLY_ERROR = 6
local connection

sysbench.cmdline.options = { kind = { "reads or commits", "reads" } }

function thread_init()
  connection = hiredis.redisConnect("127.0.0.1", 6379)
end

function event()
  local key = "key" .. sysbench.rand.uniform(1, 1000)
  local request = sysbench.opt.kind == "reads" and "GET " .. key or "SET " .. key .. " " .. string.rep("v", 100)
  local reply = hiredis.redisCommand(connection, request)
  assert(reply ~= nil and reply[0] ~= REPLY_ERROR, "Redis did not answer " .. request)
  hiredis.freeReplyObject(reply)
end
