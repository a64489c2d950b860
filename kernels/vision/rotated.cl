// A work-item gives the intersection over union of two rotated boxes: centre, width, height, and
// degrees anticlockwise. In the first box's own frame, the intersection is the integral of y dx
// round the second, with both clamped to the first. That needs no list of a polygon's corners.
#include "common/extent.cl"
#include "common/number.cl"

typedef JOIN(SCALAR, 2) Point;

// Along one edge, within a box that reaches `limit` either way from the origin.
INLINE real edge_integral(Point from, Point to, Point limit) {
  real x0 = clamp(from.x, -limit.x, limit.x), x1 = clamp(to.x, -limit.x, limit.x);
  if (x0 == x1) return 0;
  real y0 = from.y + (to.y - from.y) * ((x0 - from.x) / (to.x - from.x)),
       y1 = from.y + (to.y - from.y) * ((x1 - from.x) / (to.x - from.x));
  real low = fmin(y0, y1), high = fmax(y0, y1);
  real a = clamp(low, -limit.y, limit.y), b = clamp(high, -limit.y, limit.y);
  if (a == b) return (x1 - x0) * a;
  return (x1 - x0) * ((a - low) * a + (b - a) * (a + b) / 2 + (high - b) * b) / (high - low);
}

#define FIELD(box, i) GET(T, box + (i))

ENTRY rotated_iou(IN(T, a), IN(T, b), long rows, Extent columns, OUT(f32, out)) {
  uint row = get_global_id(0), column = peel(&row, columns);
  if (row >= rows) return;
  a += 5L * row, b += 5L * column;
  Point limit = (Point)(FIELD(a, 2), FIELD(a, 3)) / 2,
        reach = (Point)(FIELD(b, 2), FIELD(b, 3)) / 2;
  real own_area = 4 * limit.x * limit.y, other_area = 4 * reach.x * reach.y;
  limit = fabs(limit), reach = fabs(reach);
  real c = cospi(FIELD(a, 4) / 180), s = sinpi(FIELD(a, 4) / 180);
  Point gap = (Point)(FIELD(b, 0) - FIELD(a, 0), FIELD(b, 1) - FIELD(a, 1));
  Point centre = (Point)(c * gap.x - s * gap.y, s * gap.x + c * gap.y);
  real turn = (FIELD(b, 4) - FIELD(a, 4)) / 180;
  c = cospi(turn), s = sinpi(turn);
  Point u = reach.x * (Point)(c, -s), v = reach.y * (Point)(s, c);
  // Boxes that some side separates get an exact zero.
  bool meet = fabs(centre.x) < limit.x + fabs(u.x) + fabs(v.x) &&
              fabs(centre.y) < limit.y + fabs(u.y) + fabs(v.y) &&
              fabs(c * centre.x - s * centre.y) < reach.x + fabs(c) * limit.x + fabs(s) * limit.y &&
              fabs(s * centre.x + c * centre.y) < reach.y + fabs(s) * limit.x + fabs(c) * limit.y;
  real iou = 0;
  if (meet && fmin(own_area, other_area) >= K(1e-14)) {
    Point p = centre + u + v, q = centre + u - v, r = centre - u - v, t = centre - u + v;
    real shared = fabs(edge_integral(p, q, limit) + edge_integral(q, r, limit) +
                       edge_integral(r, t, limit) + edge_integral(t, p, limit));
    shared = fmin(shared, fmin(own_area, other_area));
    iou = divided_real(shared, own_area + other_area - shared);
  }
  out[get_global_id(0)] = iou;
}
