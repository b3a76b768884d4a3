"""The only code that knows MRML and Qt: the logic and panels of the two 3D Slicer modules.

Slicer imports both modules whenever it starts, so what needs scipy or SimpleITK is imported where it is used.
"""
