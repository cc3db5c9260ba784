-- A scheduler of short-lived coroutines that pass messages: stacks, closures and small tables.
local function task(id)
  return coroutine.wrap(function()
    local inbox = {}
    for turn = 1, 1 + id % 9 do
      inbox[turn] = coroutine.yield({from = id, reply = function() return #inbox + turn end})
    end
  end)
end

local sum, tasks, started, message = 0, {}, 0, nil
for step = 1, 600000 do
  local slot = step * 7919 % 3000 + 1
  if not tasks[slot] then
    started = started + 1
    tasks[slot] = task(started)
  end
  message = tasks[slot](message and {message.from})
  if message then sum = sum + message.reply() else tasks[slot] = nil end
end
print("tasks " .. sum)
