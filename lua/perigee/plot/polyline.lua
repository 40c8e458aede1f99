-- Turns points into gnuplot's rows of data. gnuplot loses a segment with an end far outside the picture, so each piece
-- of a line is first clipped to a box around it, by Sutherland and Hodgman's algorithm.

local polyline = {}

--- The box is this share of the picture larger on each side, so what runs along its edges is not seen.
local OVERHANG = 0.1
local LARGEST, SMALLEST = 1e305, 1e-305

--- The part of a piece that lies on one side of a bound, with a point added wherever it crosses.
---@param piece number[][]
---@param axes perigee.Axis[]
---@param d integer The coordinate that is bounded.
---@param bound number
---@param sign number 1 keeps what is below the bound, and -1 what is above.
---@return number[][]
local function clip(piece, axes, d, bound, sign)
  local kept, along, other = {}, axes[d], axes[3 - d]
  for i, point in ipairs(piece) do
    local before, is_inside = piece[i - 1], sign * point[d] <= sign * bound
    if before and is_inside ~= (sign * before[d] <= sign * bound) then
      local near, far = is_inside and point or before, is_inside and before or point
      local start = along:forward(near[d]) / 2 -- Halves cannot overflow.
      local share = (along:forward(bound) / 2 - start) / (along:forward(far[d]) / 2 - start)
      kept[#kept + 1] = { [d] = bound, [3 - d] = other:between(near[3 - d], far[3 - d], share) }
    end
    kept[#kept + 1] = is_inside and point or nil
  end
  return kept
end

--- The rows of a line, which breaks at each point that the axes cannot show.
---@param points perigee.Points
---@param axes perigee.Axis[]
---@return string[] all With an empty row after each piece.
---@return string[] lone Those of the pieces that are one point, which a line does not show.
function polyline.rows(points, axes)
  local all, lone, piece, across, up = {}, {}, {}, axes[1], axes[2]
  local function finish()
    for d, axis in ipairs(axes) do
      piece = clip(piece, axes, d, math.min(axis:at(1 + OVERHANG), LARGEST), 1)
      piece = clip(piece, axes, d, math.max(axis:at(-OVERHANG), axis.is_log and SMALLEST or -LARGEST), -1)
    end
    for _, point in ipairs(piece) do all[#all + 1] = ("%.17g %.17g"):format(point[1], point[2]) end
    lone[#lone + 1] = #piece == 1 and all[#all] or nil
    all[#all + 1], piece = piece[1] and "" or nil, {}
  end
  for i, x in ipairs(points.x) do
    local y = points.y[i]
    if x >= across.least and x <= across.most and y >= up.least and y <= up.most then
      piece[#piece + 1] = { x, y }
    elseif piece[1] then
      finish()
    end
  end
  finish()
  return all, lone
end

return polyline
