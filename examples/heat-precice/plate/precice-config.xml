<?xml version="1.0" encoding="UTF-8" ?>
<precice-configuration>
  <log>
    <sink filter="%Severity% > info" />
  </log>
  <profiling mode="off" />

  <data:scalar name="Temperature" />
  <data:scalar name="Cooling" />

  <mesh name="Plate-Mesh" dimensions="2">
    <use-data name="Temperature" />
    <use-data name="Cooling" />
  </mesh>
  <mesh name="Sensor-Mesh" dimensions="2">
    <use-data name="Temperature" />
  </mesh>

  <participant name="Plate">
    <provide-mesh name="Plate-Mesh" />
    <write-data name="Temperature" mesh="Plate-Mesh" />
    <read-data name="Cooling" mesh="Plate-Mesh" />
  </participant>

  <participant name="Controller">
    <provide-mesh name="Sensor-Mesh" />
    <receive-mesh name="Plate-Mesh" from="Plate" api-access="true" />
    <mapping:nearest-neighbor
      direction="read"
      from="Plate-Mesh"
      to="Sensor-Mesh"
      constraint="consistent" />
    <read-data name="Temperature" mesh="Sensor-Mesh" />
    <read-data name="Temperature" mesh="Plate-Mesh" />
    <write-data name="Cooling" mesh="Plate-Mesh" />
  </participant>

  <m2n:sockets acceptor="Controller" connector="Plate" />

  <!-- The controller comes first, so its data acts in the window for which it was written. -->
  <coupling-scheme:serial-explicit>
    <participants first="Controller" second="Plate" />
    <max-time value="1000" />
    <time-window-size value="0.25" />
    <exchange data="Cooling" mesh="Plate-Mesh" from="Controller" to="Plate" />
    <exchange data="Temperature" mesh="Plate-Mesh" from="Plate" to="Controller" />
  </coupling-scheme:serial-explicit>
</precice-configuration>
