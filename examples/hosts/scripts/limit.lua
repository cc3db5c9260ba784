-- Meets the limit with small, middling and large blocks, catches the error each time, and carries on.
for _, size in ipairs{8, 1000, 300000} do
  print(size, pcall(function()
    local list
    for i = 1, math.maxinteger do list = {list, ("x"):rep(size) .. i} end
  end))
end
print("still running")
