<?xml version="1.0" encoding="UTF-8"?>
<!--before--><?style sheet?>
<order xmlns:m="urn:m" xmlns:other="urn:m" id="7" m:rush="yes" xml:lang="en-GB">
  <item id="a" qty="2"><name>Bolt</name><price>1.5</price></item>
  <item id="b" qty="10"><name>Nut</name><price> 20 </price><!--cheap--></item>
  <item id="c" qty="-3" xml:lang="de"><name>Größe</name><price>n/a</price><?audit ok?></item>
  <m:note>one <![CDATA[<two>]]> three<b>four</b>&amp;five</m:note>
  <other:note xmlns:m="urn:inner" m:k="v"><m:deep/></other:note>
  <box xmlns="urn:d" size="9"><lid>top</lid><plain xmlns="">  a   b </plain></box>
  <div>6</div><mod>4</mod><and>1</and><text>t</text><a-b.c>5</a-b.c><empty/>
</order>
<!--after-->
