-- Swallows every error, so that only dropping the instance ends it.
local hoard = {}
while true do
  pcall(function() hoard[#hoard + 1] = ("x"):rep(1000) .. #hoard end)
end
