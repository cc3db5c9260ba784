-- Counts the words of a generated text, and prints the commonest.
local function words(count)
  return coroutine.wrap(function()
    local seed = 1
    for _ = 1, count do
      seed = seed * 16807 % 2147483647
      coroutine.yield(("%x"):format(seed % 97 * (seed % 89)):rep(1 + seed % 3))
    end
  end)
end

local text, counts, ranking = {}, {}, {}
for word in words(20000) do text[#text + 1] = word end
for word in table.concat(text, " "):gmatch("%x+") do counts[word] = (counts[word] or 0) + 1 end
for word, count in pairs(counts) do ranking[#ranking + 1] = {word = word, count = count} end
table.sort(ranking, function(a, b) return a.count > b.count or a.count == b.count and a.word < b.word end)
print(#ranking .. " different words")
for place = 1, 5 do print(place, ranking[place].word, ranking[place].count) end
