"""DLPack against NumPy, in one process. On a GPU, NumPy's side is pinned host memory."""

import threading
import unittest
import weakref

import numpy as np
from bridge import Lua, LuaError

DTYPES = "bool int8 int16 int32 int64 uint8 uint16 uint32 uint64 float16 float32 float64 complex64 complex128".split()

lua = Lua()
lua.run('slow = require("spec.support.slow")')


def settle():
    lua.run("a, b = nil; collectgarbage(); collectgarbage(); gpu.sync()")


class WithNumPy(unittest.TestCase):
    def setUp(self):
        settle()

    def test_every_dtype_goes_in_and_out(self):
        for name in DTYPES:
            x = np.array([0, 1, 1, 0]).astype(name)
            lua.put("a", x)
            self.assertEqual(name, lua.show("a.dtype"))
            self.assertIn(lua.show("a[2]"), ("1", "true", "1+0i"))
            np.testing.assert_array_equal(np.from_dlpack(lua.get("a:clone()")), x, strict=True)

    def test_views_keep_their_elements_and_their_address(self):
        x = np.arange(24, dtype=np.float32).reshape(2, 3, 4)
        for view in (x, x.T, x[1, ::-1, 1::2], x[1, 2, 3, ...], x[:, :0], np.broadcast_to(x[0, 0], (3, 4))):
            lua.put("a", view)
            self.assertEqual(",".join(map(str, view.shape)), lua.show("table.concat(a.shape, ',')"))
            for index in np.ndindex(view.shape):
                element = "a[{%s}]" % ",".join(str(i + 1) for i in index) if index else "a:item()"
                self.assertEqual(view[index], float(lua.show(element)))
            back = np.from_dlpack(lua.get("a"))
            np.testing.assert_array_equal(back, view, strict=True)
            if view.size:
                self.assertEqual((view.ctypes.data, view.strides), (back.ctypes.data, back.strides))

    def test_each_side_sees_the_slow_writes_of_the_other(self):
        x = np.zeros(4, np.float32)
        lua.put("a", x)
        lua.run("slow.fill(nil, a, 3)")
        self.assertEqual([3] * 4, x.tolist())
        lua.run("b = gpu.zeros(4, { memory = 'host' }); slow.fill(nil, b, 5)")
        y = np.from_dlpack(lua.get("b"))
        self.assertEqual([5] * 4, y.tolist())
        lua.run("slow.fill(nil, b, 6)")
        self.assertEqual([6] * 4, y.tolist())
        y[1] = 7
        self.assertEqual("7", lua.show("b[2]"))

    def test_read_only_is_kept_both_ways(self):
        x = np.zeros(4)
        x.flags.writeable = False
        lua.put("a", x)
        self.assertRaisesRegex(LuaError, "read-only", lua.run, "a[1] = 1")
        self.assertFalse(np.from_dlpack(lua.get("a")).flags.writeable)

    def test_the_producer_lives_until_the_last_view_is_gone(self):
        x = np.arange(4.0)
        alive = weakref.ref(x)
        lua.put("a", x)
        del x
        lua.run("b = a:flip(1); a:free(); gpu.sync()")
        self.assertIsNotNone(alive())
        settle()
        self.assertIsNone(alive())

    def test_a_deleter_may_call_perigee(self):
        other, seen = Lua(), []
        x = np.arange(4.0)
        weakref.finalize(x, lambda: seen.append(other.show("gpu.array({ 9 })[1]")))
        lua.put("a", x)
        del x
        settle()
        other.close()
        self.assertEqual(["9"], seen)

    def test_another_thread_gives_an_array_back_after_its_state_has_closed(self):
        before, other = lua.show("gpu.stats().live_bytes"), Lua()
        held = [np.from_dlpack(other.get("gpu.array({ 1, 2 }, { memory = 'host' })"))]
        other.close()
        self.assertEqual([1, 2], held[0].tolist())
        self.assertNotEqual(before, lua.show("gpu.stats().live_bytes"))
        thread = threading.Thread(target=held.clear)
        thread.start()
        thread.join()
        self.assertEqual(before, lua.show("gpu.stats().live_bytes"))

    def test_a_closing_state_gives_back_only_what_nothing_else_needs(self):
        other, x, y = Lua(), np.arange(4.0), np.arange(4.0)
        x_alive, y_alive = weakref.ref(x), weakref.ref(y)
        other.put("a", x)
        other.put("b", y)
        passed_on = np.from_dlpack(other.get("b"))
        del x, y
        other.close()
        self.assertEqual((False, True), (x_alive() is not None, y_alive() is not None))
        del passed_on
        settle()
        self.assertIsNone(y_alive())

    def test_a_refused_tensor_goes_back_through_its_capsule(self):
        x = np.zeros((1,) * 9)
        alive = weakref.ref(x)
        self.assertRaisesRegex(LuaError, "at most 8 dimensions", lua.put, "a", x)
        del x
        self.assertIsNone(alive())


if __name__ == "__main__":
    # These two are still shared when the process ends.
    kept = np.from_dlpack(lua.get("gpu.array({ 1 }, { memory = 'host' })"))
    lua.put("kept", np.zeros(3))
    unittest.main()
