-- Writes records as text and parses them again: strings of many lengths, and tables that grow.
local function encode(record)
  local fields = {}
  for i, value in ipairs(record) do fields[i] = ("%d=%s"):format(i, value) end
  return table.concat(fields, ";")
end

local sum, seed, lines = 0, 11, {}
for round = 1, 40000 do
  local record = {}
  for i = 1, 1 + round % 12 do
    seed = seed * 16807 % 2147483647
    record[i] = ("ab"):rep(seed % 30) .. seed
  end
  lines[(round - 1) % 5000 + 1] = encode(record)
  for key, value in lines[seed % #lines + 1]:gmatch("(%d+)=(%w+)") do sum = sum + #key + #value:upper() end
end
print("strings " .. sum)
